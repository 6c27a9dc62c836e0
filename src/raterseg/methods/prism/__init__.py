"""prism, the default method, and what held-out masks adjust in it."""

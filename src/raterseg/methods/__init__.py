"""Ways to learn from several raters: one file per method, and the registry."""

"""Tables, figures and HTML pages from result objects."""

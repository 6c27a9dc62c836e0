"""File formats, to and from arrays and rows."""

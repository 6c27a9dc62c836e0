"""A person's strokes, and the drafts that keep them."""

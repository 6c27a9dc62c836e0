"""Data sets: images, the masks drawn on them, and who drew them."""

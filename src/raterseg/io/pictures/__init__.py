"""2D picture files, as images and as labels."""

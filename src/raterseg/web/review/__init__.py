"""The local page on which a person looks at contours, and picks the ones they like."""

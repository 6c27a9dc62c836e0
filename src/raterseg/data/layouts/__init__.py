"""Finding the images, masks and raters in a folder that has no manifest."""

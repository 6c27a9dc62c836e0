"""From a path to a data set: finding the images, masks and raters in a folder that has no manifest."""

"""Folders of image and mask files, whose paths tell the cases and the raters."""

"""Merging the masks of one image into one."""

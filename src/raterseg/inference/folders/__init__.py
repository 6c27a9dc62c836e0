"""Predicting a folder of images."""

"""Outlining an object from a box or clicks, with no training."""

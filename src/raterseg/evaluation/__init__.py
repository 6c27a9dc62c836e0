"""Scores of a model, or of any tool's masks, on a data set."""

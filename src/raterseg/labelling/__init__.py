"""Making the labels better with a model."""

"""Which masks look wrong, against the other raters or a model."""

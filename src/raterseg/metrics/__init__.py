"""Measures: pure functions on arrays, 2D and 3D alike unless they say otherwise."""

"""Measuring a trained model on its masks."""

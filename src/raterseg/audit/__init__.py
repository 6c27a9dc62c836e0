"""Agreement, rater bias and suspicious masks, without a model."""

"""Agreement, rater bias and suspicious masks, without torch. A model comes as its probabilities."""

"""Training: the plan chosen from the data, the cache, augmentation and the loop."""

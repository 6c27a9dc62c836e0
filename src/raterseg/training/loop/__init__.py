"""The steps of a run: augmentation, the optimiser, validation and checkpoints."""

"""What is stored of a trained model: its card, its preprocessor and its weights."""

"""The planned inputs on disk, and batches from them."""

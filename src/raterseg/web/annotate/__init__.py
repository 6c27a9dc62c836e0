"""A team draws on bare images. Each person's queue is a review in which they see no masks but their own."""

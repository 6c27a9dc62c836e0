"""What a review or a list of exclusions changes in a data set."""

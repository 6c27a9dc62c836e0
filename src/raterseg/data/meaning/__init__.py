"""What the values in a data set's masks mean, and who gave an opinion on what."""

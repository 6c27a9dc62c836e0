"""One pass over the masks, and the tables of numbers that it leaves."""

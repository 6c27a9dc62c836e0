"""From rows to a data set: each file is opened once and checked."""

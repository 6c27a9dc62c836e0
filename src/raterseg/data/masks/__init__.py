"""Reading and holding masks, without keeping whole volumes in memory."""

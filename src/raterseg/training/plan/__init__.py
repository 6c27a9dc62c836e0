"""What a run will do, chosen from the settings, the data and the machine."""

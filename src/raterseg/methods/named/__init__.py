"""Published methods that need to know who drew each mask."""

"""Published methods and controls that need no raters' names."""

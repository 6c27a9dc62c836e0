"""Image and mask formats, to and from the core's types. Nothing here guesses at a folder."""

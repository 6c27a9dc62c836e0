"""Files that raterseg keeps: atomic output, versioned formats, the journal, tables and text."""

"""A comparison as a verdict, findings, tables and a page."""

"""An evaluation as a verdict, findings, tables and a page."""

"""An audit's page, and an observer study's tables and figures."""

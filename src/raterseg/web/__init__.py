"""The local pages, and what their servers share."""

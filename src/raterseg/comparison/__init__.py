"""Training several methods alike, and comparing their scores."""

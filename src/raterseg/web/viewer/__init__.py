"""Images and masks as a page shows them."""

"""Rule 8: a site's own evidence for a bundle. Needs no torch."""

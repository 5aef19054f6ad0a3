"""Linear algebra and statistics on embedded pairs, which a fit and its diagnosis share."""

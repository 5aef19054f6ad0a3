"""CPC's experiments."""

"""A file for each of the paper's tables and figures: its cells, and how to show them."""

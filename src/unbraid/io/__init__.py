"""Reading recordings, and writing factors and models. Private."""

"""Linear algebra and statistics on rows and on pairs of rows, each piece once. Private.

Arrays have a row for each sample; ``first`` and ``second`` are the two halves of some pairs.
"""

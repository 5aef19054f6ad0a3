"""Planted factors and mixings, for the demo, the tests and the benchmarks. Private."""

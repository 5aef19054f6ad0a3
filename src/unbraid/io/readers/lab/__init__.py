"""Readers of the formats that laboratories' instruments and programs write."""

"""Cells, bees and keys. Nothing here knows what a language model is."""

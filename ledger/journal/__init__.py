"""Observations, and the append-only chain of entries that stores them."""

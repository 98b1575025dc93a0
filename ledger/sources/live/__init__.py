"""A cluster read through its API server: one look, or a watch."""

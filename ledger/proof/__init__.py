"""Showing that nothing was altered: the chains, checkpoints kept elsewhere, and exports."""

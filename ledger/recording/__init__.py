"""Writing: append entries and bring the projections up to date, replay them, or retract a batch."""

"""What the inputs vouch for: spans, gaps, and whether a figure is complete. No database and no clock."""

"""Everything concluded from the entries: charges, usage, completeness and findings."""

"""The only SQL over the projections, which are the tables that hold what the fold and the judge concluded."""

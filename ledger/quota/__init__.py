"""What objects cost and which quotas they count toward: pure functions that know no database."""

"""The audit sink's accounting: recording posts, and which time its servers can vouch for."""

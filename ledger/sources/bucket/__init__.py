"""Audit logs that a cloud delivers to a bucket, read a little more in each run."""

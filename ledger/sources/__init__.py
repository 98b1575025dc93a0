"""Where observations come from: audit logs, their envelopes, snapshots and the watch."""

"""The HTTP server: the audit sink, the admission webhook and the metrics."""

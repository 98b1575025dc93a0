"""Whether a write would be admitted: the verdict, manifests and workloads, and the sandbox."""

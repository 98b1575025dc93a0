"""The one read model: a namespace at a moment or over a period. Start at `cluster.ClusterBooks`."""

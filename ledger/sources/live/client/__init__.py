"""Reaching the cluster that kubectl would, as the same user. The rules are those of client-go."""

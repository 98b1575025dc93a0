"""Charges and Kubernetes' own counts into findings. Start at `judge.Judge`. No database and no clock."""

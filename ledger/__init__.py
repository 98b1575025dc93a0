"""The books for Kubernetes resource quotas."""

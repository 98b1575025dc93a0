apiVersion: v2
name: quota-ledger
description: The books for Kubernetes resource quotas
version: 1.1.0
appVersion: 1.1.0

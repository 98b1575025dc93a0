apiVersion: v1
items:
- apiVersion: v1
  kind: ResourceQuota
  metadata:
    creationTimestamp: '2026-01-30T09:00:00Z'
    name: compute
    namespace: shop
    resourceVersion: '5'
    uid: 0b7d4e19-6a2c-4f83-b5d1-9c3e7a5f2d48
  spec:
    hard:
      requests.cpu: '4'
  status:
    hard:
      requests.cpu: '4'
    used:
      requests.cpu: '1'
- apiVersion: v1
  kind: Pod
  metadata:
    creationTimestamp: '2026-01-31T03:00:00Z'
    name: web
    namespace: shop
    resourceVersion: '7'
    uid: 6f1c2b7e-0d4a-4c55-9a10-3b8e5d7f9a21
  spec:
    containers:
    - name: app
      resources:
        requests:
          cpu: '1'
kind: List

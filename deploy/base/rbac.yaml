# Written by scripts/render-deploy from deploy/chart/templates/rbac.yaml.
# What `ledger watch` needs: it lists and watches, and never writes.
# A quota that counts a kind missing here (count/widgets.example.com) has incomplete figures until that kind is added.
apiVersion: v1
kind: ServiceAccount
metadata:
  name: quota-ledger
  namespace: "quota-ledger"
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: quota-ledger
rules:
  - apiGroups: [""]
    resources:
      - configmaps # Asked for as metadata alone, and only where a quota counts them.
      - events
      - limitranges
      - namespaces
      - persistentvolumeclaims
      - pods
      - replicationcontrollers
      - resourcequotas
      - services
    verbs: [list, watch]
  - apiGroups: [apps]
    resources: [daemonsets, deployments, replicasets, statefulsets]
    verbs: [list, watch]
  - apiGroups: [batch]
    resources: [cronjobs, jobs]
    verbs: [list, watch]
  - apiGroups: [autoscaling]
    resources: [horizontalpodautoscalers]
    verbs: [list, watch]
  - apiGroups: [resource.k8s.io]
    resources: [deviceclasses, resourceclaims, resourceclaimtemplates]
    verbs: [list, watch]
  - apiGroups: [capsule.clastix.io]
    resources: [globalresourcequotas]
    verbs: [list, watch]
  - apiGroups: [quota.openshift.io]
    resources: [clusterresourcequotas]
    verbs: [list, watch]
  # The defaults that admission gives to pods and claims.
  - apiGroups: [scheduling.k8s.io]
    resources: [priorityclasses]
    verbs: [list, watch]
  - apiGroups: [storage.k8s.io]
    resources: [storageclasses]
    verbs: [list, watch]
  - apiGroups: [node.k8s.io]
    resources: [runtimeclasses]
    verbs: [list, watch]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata:
  name: quota-ledger
roleRef:
  apiGroup: rbac.authorization.k8s.io
  kind: ClusterRole
  name: quota-ledger
subjects:
  - kind: ServiceAccount
    name: quota-ledger
    namespace: "quota-ledger"

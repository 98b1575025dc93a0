replicas: 2
cpu: 20m
serviceType: ClusterIP
volume: true

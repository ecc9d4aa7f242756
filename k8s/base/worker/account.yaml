# It has no Role, so a handler can do nothing in the cluster.
apiVersion: v1
kind: ServiceAccount
metadata:
  name: ackline-worker
automountServiceAccountToken: false

# One queue in three shards, on the three primaries of a Redis Cluster.
keda: { enabled: true }
redis:
  url: redis://one.example.com,two.example.com,three.example.com
  existingSecret: redis-login
workers:
  default: null
  orders:
    # These have the slots 11079, 6948 and 2821: one on each node, if each has a third of the slots.
    # The weights are equal. Without weights, the first shard would be emptied before the next is read.
    queues: ["orders-1:1", "orders-2:1", "orders-3:1"]
    concurrency: 40
    autoscaling: { follow: sum }

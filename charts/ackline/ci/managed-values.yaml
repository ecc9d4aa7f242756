# A rented Redis, with a user, a database, a private CA and a client certificate.
keda: { enabled: true }
prefix: shop
redis:
  url: rediss://jobs@redis.example.com:6380/2
  existingSecret: redis-login
  tls: { existingSecret: redis-tls, certKey: tls.crt, keyKey: tls.key }
outbox:
  url: postgres://app@pooler.example.com/shop?sslmode=verify-full&sslrootcert=/etc/ackline-database-tls/ca.crt
  notifyUrl: postgres://app@db.example.com/shop
  existingSecret: database-login
  tlsSecret: database-tls

-- Layout 1, described in docs/architecture.md. A queue that has only ever seen raw XADDs is already
-- in it, so there is nothing to convert.

redis.call('HSETNX', KEYS[1], 'created_at', redis.call('TIME')[1])
return 'done'

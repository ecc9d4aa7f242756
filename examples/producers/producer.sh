#!/bin/sh
# Adds a job with redis-cli, and prints its outcome.
set -eu

url=${REDIS_URL:-redis://127.0.0.1:6379}
reply=$(od -An -N16 -tx1 /dev/urandom | tr -d ' \n')

redis-cli -u "$url" XADD 'ackline:{emails}' '*' type welcome reply_to "$reply" \
    payload '{"to":"ada@example.com"}' >/dev/null
# The outcome is the last line of the reply.
redis-cli -u "$url" XREAD BLOCK 60000 STREAMS "ackline:{emails}:reply:$reply" 0 | tail -n 1

-- Counts a queue's jobs.
--
-- Reply   {waiting, running, held, scheduled, due, retrying, suspended, dead, the queue's totals}

local context = use('context')
local call, PREFIX = redis.call, context.prefix

-- The group's `lag` is of no use: it turns nil once delivered entries have been deleted.
local running = use('group').running(context.stream)
local timed, retrying = call('ZCARD', PREFIX .. 'scheduled'), call('ZCARD', PREFIX .. 'retrying')
local suspended = call('ZCARD', PREFIX .. 'suspended')
return {
  math.max(call('XLEN', context.stream) - running, 0),
  running,
  math.max(call('HLEN', PREFIX .. 'parked') - timed - suspended, 0),
  math.max(timed - retrying, 0),
  call('ZCOUNT', PREFIX .. 'scheduled', '-inf', context.now),
  retrying,
  suspended,
  call('XLEN', PREFIX .. 'dead'),
  call('HGETALL', PREFIX .. 'stats'),
}

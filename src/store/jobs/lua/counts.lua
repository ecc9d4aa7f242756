-- Counts a queue's jobs.
--
-- Reply   {waiting, running, held, scheduled, due, retrying, suspended, dead, the queue's totals}

local context, counts = use('context'), use('counts')
local PREFIX, jobs = context.prefix, counts.by_state()

local due = redis.call('ZCOUNT', PREFIX .. 'in:scheduled', '-inf', context.now)
  + redis.call('ZCOUNT', PREFIX .. 'in:retrying', '-inf', context.now)
return { jobs.waiting, jobs.running, jobs.held, jobs.scheduled, due, jobs.retrying, jobs.suspended,
  redis.call('XLEN', PREFIX .. 'dead'), redis.call('HGETALL', PREFIX .. 'stats') }

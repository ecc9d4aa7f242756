-- Counts a queue's jobs.
--
-- Reply   {waiting, running, held, scheduled, of which due, of which retrying, dead, the queue's counters}

-- The group's `lag` is of no use: it turns nil once delivered entries have been deleted.
local running, scheduled = running_in(STREAM), call('ZCARD', key('scheduled'))
return {
  math.max(call('XLEN', STREAM) - running, 0),
  running,
  math.max(call('HLEN', key('parked')) - scheduled, 0),
  scheduled,
  call('ZCOUNT', key('scheduled'), '-inf', NOW),
  call('ZCARD', key('retrying')),
  call('XLEN', key('dead')),
  call('HGETALL', key('stats')),
}

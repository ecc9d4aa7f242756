-- Counts a queue's jobs.
--
-- Reply   {waiting, running, scheduled, of which due, dead, the queue's counters}

-- The group's `lag` is of no use: it turns nil once delivered entries have been deleted.
local running = running_in(STREAM)
return {
  math.max(call('XLEN', STREAM) - running, 0),
  running,
  call('ZCARD', key('scheduled')),
  call('ZCOUNT', key('scheduled'), '-inf', NOW),
  call('XLEN', key('dead')),
  call('HGETALL', key('stats')),
}

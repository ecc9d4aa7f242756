-- Counts a queue's jobs.
--
-- Reply   {waiting, running, held, scheduled, due, retrying, dead, the queue's counters}

-- The group's `lag` is of no use: it turns nil once delivered entries have been deleted.
local running, timed, retrying = running_in(STREAM), call('ZCARD', key('scheduled')), call('ZCARD', key('retrying'))
return {
  math.max(call('XLEN', STREAM) - running, 0),
  running,
  math.max(call('HLEN', key('parked')) - timed, 0),
  math.max(timed - retrying, 0),
  call('ZCOUNT', key('scheduled'), '-inf', NOW),
  retrying,
  call('XLEN', key('dead')),
  call('HGETALL', key('stats')),
}

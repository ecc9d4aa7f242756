-- Reads a queue's limits and holds.
--
-- Reply   {declared limits, overrides, 1 if paused, ms left of a hold, 1 if the breaker is open}

local state = call('HMGET', key('state'), 'limits', 'overrides')
return {
  state[1] or '{}',
  state[2] or '{}',
  flow().paused and 1 or 0,
  math.max(flow().hold_until - NOW, 0),
  is_tripped() and 1 or 0,
}

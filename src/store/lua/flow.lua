-- Reads a queue's limits and holds.
--
-- Reply   {declared limits, overrides, 1 if paused, ms left of a hold, 1 if the breaker is open,
--          ms left of its cooldown, ms that the first waiting job has waited, ms that the first
--          scheduled job or tick is overdue, live workers}

local function oldest_waiting()
  local unread = call('XRANGE', STREAM, '(' .. last_read(), '+', 'COUNT', 1)[1]
  local oldest = unread and entry_time(unread[1]) or NOW
  for _, room in ipairs({ RETURNED, SUSPECTS }) do
    local row = (if_grouped('XPENDING', STREAM, GROUP, '-', '+', 1, room) or {})[1]
    oldest = math.min(oldest, row and entry_time(row[1]) or NOW)
  end
  return math.max(NOW - oldest, 0)
end

local function overdue_in(name)
  return math.max(NOW - (call('ZRANGE', key(name), 0, 0, 'WITHSCORES')[2] or NOW), 0)
end

local state = call('HMGET', key('state'), 'limits', 'overrides')
return {
  state[1] or '{}',
  state[2] or '{}',
  flow().paused and 1 or 0,
  math.max(flow().hold_until - NOW, 0),
  is_tripped() and 1 or 0,
  is_tripped() and math.max(breaker().open_until - NOW, 0) or 0,
  oldest_waiting(),
  math.max(overdue_in('scheduled'), overdue_in('schedules:next')),
  call('ZCOUNT', key('workers'), NOW, '+inf'),
  }

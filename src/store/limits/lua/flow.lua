-- Reads a queue's limits and holds.
--
-- Reply   {declared limits, overrides, 1 if paused, ms left of a hold, 1 if the breaker is open,
--          ms left of its cooldown, ms that the first waiting job has waited, ms that the first
--          scheduled job or tick is overdue, live workers, 1 if a job has run lately, the paused types}

local context, queue, group = use('context'), use('queue'), use('group')
local call, STREAM, PREFIX, NOW = redis.call, context.stream, context.prefix, context.now
local time_of = use('entry_id').time

local function oldest_waiting()
  local unread = call('XRANGE', STREAM, '(' .. group.last_read(), '+', 'COUNT', 1)[1]
  local oldest = unread and time_of(unread[1]) or NOW
  oldest = math.min(oldest, use('order').oldest())
  for _, room in ipairs({ group.RETURNED, group.SUSPECTS }) do
    local row = (group.try('XPENDING', STREAM, context.group, '-', '+', 1, room) or {})[1]
    oldest = math.min(oldest, row and time_of(row[1]) or NOW)
  end
  return math.max(NOW - oldest, 0)
end

local function overdue_in(name)
  return math.max(NOW - (call('ZRANGE', PREFIX .. name, 0, 0, 'WITHSCORES')[2] or NOW), 0)
end

local stored, open_until = call('HMGET', context.config, 'limits', 'overrides'), use('breaker').open_until()
local paused_types = {}
for name in pairs(queue.paused_types or {}) do
  paused_types[#paused_types + 1] = name
end
return {
  stored[1] or '{}',
  stored[2] or '{}',
  queue.is_paused and 1 or 0,
  math.max(queue.hold_until - NOW, 0),
  open_until and 1 or 0,
  math.max((open_until or 0) - NOW, 0),
  oldest_waiting(),
  math.max(overdue_in('in:scheduled'), overdue_in('in:retrying'), overdue_in('schedules:next')),
  use('roster').count_alive(),
  call('EXISTS', PREFIX .. 'active'),
  paused_types,
}

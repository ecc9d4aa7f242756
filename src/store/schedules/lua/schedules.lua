-- Lists some of a queue's schedules: the one with a name, a page of them, or else some that are due.
--
-- Inputs  name; or cursor and most
-- Reply   {now, {name, definition, next tick, 1 if a live process declares it, its offset or nil}...,
--          the next cursor}

local context, schedules = use('context'), use('schedules')
local call, input, KEY = redis.call, context.input, schedules.KEY

local cursor = '0'
local ticks
if input.name then
  local tick = call('ZSCORE', KEY .. ':next', input.name)
  ticks = tick and { input.name, tick } or {}
elseif input.cursor then
  cursor, ticks = unpack(call('ZSCAN', KEY .. ':next', input.cursor, 'COUNT', input.most))
else
  ticks = call('ZRANGE', KEY .. ':next', '-inf', context.now, 'BYSCORE', 'LIMIT', 0, 100, 'WITHSCORES')
end

local rows = {}
for i = 1, #ticks, 2 do
  local name, tick = ticks[i], tonumber(ticks[i + 1])
  rows[#rows + 1] = { name, call('HGET', KEY, name) or '', tick, schedules.is_declared(name) and 1 or 0,
    schedules.offset_at(name, tick) }
end
return { context.now, rows, cursor }

-- Lists a queue's schedules: all, or only some of those that are due.
--
-- Inputs  due_only
-- Reply   {now, {name, definition, next tick}...}

local context = use('context')
local call, due_only, KEY = redis.call, context.input.due_only, use('schedules').KEY

local rows = {}
local ticks = call('ZRANGE', KEY .. ':next', '-inf', due_only and context.now or '+inf', 'BYSCORE',
  'LIMIT', 0, due_only and 100 or 10000, 'WITHSCORES')
for i = 1, #ticks, 2 do
  rows[#rows + 1] = { ticks[i], call('HGET', KEY, ticks[i]) or '', tonumber(ticks[i + 1]) }
end
return { context.now, rows }

-- Lists a queue's schedules: all, or only some of those that are due.
--
-- Inputs  due_only
-- Reply   {now, {name, definition, next tick}...}

local rows = {}
local ticks = call('ZRANGE', key('schedules:next'), '-inf', input.due_only and NOW or '+inf', 'BYSCORE',
  'LIMIT', 0, input.due_only and 100 or 10000, 'WITHSCORES')
for i = 1, #ticks, 2 do
  append(rows, { ticks[i], call('HGET', key('schedules'), ticks[i]) or '', tonumber(ticks[i + 1]) })
end
return { NOW, rows }

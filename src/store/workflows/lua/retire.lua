-- Goes on with the children of workflows that have just ended or been cancelled, in place of the queue's timers.
--
-- Reply   1 if there may be more to do

local context, timers = use('context'), use('timers')

for _, name in ipairs(redis.call('ZRANGE', timers.KEY, context.now, '-inf', 'BYSCORE', 'REV', 'LIMIT', 0, 200)) do
  local kind, origin = string.match(name, '^(%a+):(.*)$')
  if kind == 'erase' or kind == 'stop' then
    redis.call('ZREM', timers.KEY, name)
    local go_on = kind == 'erase' and use('retiring').go_on or use('clean_up').stop_children
    go_on(origin)
    return 1
  end
end
return 0

-- Pauses or resumes the jobs of one type. Workers park them as they come to them.
--
-- Inputs  type; is_paused; most, the number of types that can be paused
-- Reply   0 if that many are paused already

local context, timers, types = use('context'), use('timers'), use('queue').paused_types or {}
local call, input = redis.call, context.input

if input.is_paused and not types[input.type] then
  local count = 0
  for _ in pairs(types) do
    count = count + 1
  end
  if count >= input.most then
    return 0
  end
  types[input.type] = timers.NEVER + call('HINCRBY', context.config, 'pauses', 1)
elseif types[input.type] and not input.is_paused then
  timers.bring_forward(string.format('resume:%d', types[input.type]), context.now)
  types[input.type] = nil
end
if next(types) then
  call('HSET', context.config, 'paused_types', cmsgpack.pack(types))
else
  call('HDEL', context.config, 'paused_types')
end
use('wake').watcher()
return 1

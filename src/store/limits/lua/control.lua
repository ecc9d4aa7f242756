-- An operator's changes to a queue.
--
-- Inputs  action: 'pause', 'resume', 'override' or 'clear'; changes, as JSON
-- Reply   nothing

local context = use('context')
local call, input, STATE = redis.call, context.input, context.prefix .. 'state'

if input.action == 'pause' then
  call('HSET', STATE, 'paused', context.now)
elseif input.action == 'resume' then
  call('HDEL', STATE, 'paused', 'hold_until', 'throttled_handlers', 'failures', 'open_until')
else
  local overrides = cjson.decode(call('HGET', STATE, 'overrides') or '{}')
  for name, value in pairs(cjson.decode(input.changes)) do
    overrides[name] = input.action == 'override' and value or nil
  end
  if next(overrides) then
    call('HSET', STATE, 'overrides', cjson.encode(overrides))
  else
    call('HDEL', STATE, 'overrides')
  end
end
use('wake').watchers()

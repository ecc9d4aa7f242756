-- An operator's changes to a queue.
--
-- Inputs  action: 'pause', 'resume', 'override' or 'clear'; changes, as JSON
-- Reply   nothing

local context = use('context')
local call, input, CONFIG = redis.call, context.input, context.config

if input.action == 'pause' then
  call('HSET', CONFIG, 'paused', context.now)
elseif input.action == 'resume' then
  call('HDEL', CONFIG, 'paused')
  call('HDEL', context.runtime, 'hold_until', 'throttled_handlers', 'failures', 'open_until')
else
  local overrides = cjson.decode(call('HGET', CONFIG, 'overrides') or '{}')
  for name, value in pairs(cjson.decode(input.changes)) do
    overrides[name] = input.action == 'override' and value or nil
  end
  if next(overrides) then
    call('HSET', CONFIG, 'overrides', cjson.encode(overrides))
  else
    call('HDEL', CONFIG, 'overrides')
  end
end
use('autoscaling').note_pause(use('queue').is_paused, use('queue').hold_until)
use('wake').watcher()

-- An operator's changes to one key.
--
-- Inputs  key; action: 'pause', 'unpause', 'resume', 'override' or 'clear'; changes, as JSON
-- Reply   nothing

local context, key_limit, key_state = use('context'), use('key_limit'), use('key_state')
local call, input = redis.call, context.input

key_state.change_controls(input.key, function(own)
  if input.action == 'pause' then
    own.paused = true
  elseif input.action == 'unpause' then
    own.paused = nil
  elseif input.action == 'resume' then
    own.paused, own.disabled = nil, nil
  elseif input.action == 'clear' then
    own.overrides = nil
  else
    for name, value in pairs(cjson.decode(input.changes)) do
      own.overrides = own.overrides or {}
      own.overrides[name] = value
    end
  end
end)

if input.action == 'resume' then
  use('key_failures').forget(input.key, true)
  local active = context.prefix .. 'active:' .. input.key
  for _, origin in ipairs(use('state').limits.ordered and call('SRANDMEMBER', active, 100) or {}) do
    if call('ZREM', context.prefix .. 'scheduled', origin) == 1 then
      call('ZREM', context.prefix .. 'retrying', origin)
      key_limit.readmit({ key = input.key, origin = origin })
    end
    if not use('place').is_in_stream(origin) then
      call('SREM', active, origin)
    end
  end
end
key_limit.refill(input.key)
use('wake').watchers()

-- An operator's changes to one key.
--
-- Inputs  key; action: 'pause', 'resume', 'override' or 'clear'; changes, as JSON
-- Reply   nothing

local find, key_line, key_state = use('find'), use('key_line'), use('key_state')
local input = use('context').input

key_state.change_controls(input.key, function(own)
  if input.action == 'pause' then
    own.paused = true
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
  -- The key goes on at once: past a dead job, and without the rest of a backoff.
  for _, origin in ipairs(key_line.first(input.key, key_line.PLACE, 100)) do
    local state = find.state(origin)
    if state == 'retrying' then
      use('promotion').queue({ find.body(origin) })
    elseif state == 'dead' or not state then
      key_line.remove(input.key, key_line.PLACE, origin)
    end
  end
end
use('key_limit').refill({ input.key })
use('wake').watcher()

-- How long a queue keeps what has ended. Workers save theirs as `keep` in `state`.

local context = use('context')
local call, STATE = redis.call, context.prefix .. 'state'

local retention = {}

-- Replaces the input `keep` with that of the queue's workers, if there have been any.
function retention.use_saved()
  local saved = call('HGET', STATE, 'keep')
  context.input.keep = saved and cjson.decode(saved) or context.input.keep
end

function retention.save()
  local saved = cjson.decode(call('HGET', STATE, 'keep') or '{}')
  for name, value in pairs(context.input.keep) do
    saved[name] = value
  end
  call('HSET', STATE, 'keep', cjson.encode(saved))
end

return retention

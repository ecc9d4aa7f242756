-- Decides whose configuration counts, while processes with different ones are alive.
--
-- Of those that are alive, the one that first appeared last is in force. So an old pod that restarts
-- during a deploy undoes nothing, and a rollback takes effect when the newer pods are gone.
-- `declared:TOPIC:ID` holds when a configuration first appeared, for as long as it keeps appearing.
--
-- Inputs  ttl, how long the caller counts as alive; starting, if this is its first call

local context = use('context')
local call, RUNTIME, NOW, input = redis.call, context.runtime, context.now, context.input

local declaration = {}

local REMEMBERED = 600000

-- `id` is a hash of the configuration, and `install` puts it in place. Without that, the caller has
-- sent only the hash. Gives 'current', 'ignored', 'installed', or 'missing' if it has to send the rest.
function declaration.declare(topic, id, install)
  local own = context.prefix .. 'declared:' .. topic .. ':' .. id
  local state = call('HMGET', RUNTIME, topic .. ':id', topic .. ':until', topic .. ':since')
  local alive_until, current_since = tonumber(state[2]) or 0, tonumber(state[3]) or 0
  local since = state[1] == id and current_since or tonumber(call('GET', own)) or math.max(NOW, current_since + 1)
  -- If the caller has not got through for a while, the others may not have either.
  local has_been_watching = input.starting or call('PTTL', own) > REMEMBERED - input.ttl / 2
  call('SET', own, since, 'PX', REMEMBERED)
  if state[1] == id then
    call('HSET', RUNTIME, topic .. ':until', math.max(NOW + input.ttl, alive_until))
    return 'current'
  end
  if state[1] and since < current_since and (alive_until >= NOW or not has_been_watching) then
    return 'ignored'
  end
  if not install then
    return 'missing'
  end
  install()
  call('HSET', RUNTIME, topic .. ':id', id, topic .. ':until', NOW + input.ttl, topic .. ':since', since)
  return 'installed'
end

return declaration

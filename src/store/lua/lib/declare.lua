-- Decides whose configuration counts, while processes with different ones are alive.
--
-- Of those that are alive, the one that first appeared last is in force. So an old pod that restarts
-- during a deploy undoes nothing, and a rollback takes effect when the newer pods are gone.
-- `declared:TOPIC:HASH` holds when a configuration first appeared, for as long as it keeps appearing.

local REMEMBERED = 600000

-- Gives 'current', 'ignored', or 'installed' if the caller has to install `document` now.
-- `input.ttl` is how long the caller counts as alive, and `input.starting` that this is its first call.
local function declare(topic, document)
  local id = redis.sha1hex(document)
  local own = key('declared:' .. topic .. ':' .. id)
  local state = call('HMGET', key('state'), topic .. ':id', topic .. ':until', topic .. ':since')
  local alive_until, current_since = tonumber(state[2]) or 0, tonumber(state[3]) or 0
  local since = state[1] == id and current_since or tonumber(call('GET', own)) or math.max(NOW, current_since + 1)
  -- If the caller has not got through for a while, the others may not have either.
  local has_been_watching = input.starting or call('PTTL', own) > REMEMBERED - input.ttl / 2
  call('SET', own, since, 'PX', REMEMBERED)
  if state[1] == id then
    call('HSET', key('state'), topic .. ':until', math.max(NOW + input.ttl, alive_until))
    return 'current'
  end
  if state[1] and since < current_since and (alive_until >= NOW or not has_been_watching) then
    return 'ignored'
  end
  call('HSET', key('state'), topic .. ':id', id, topic .. ':until', NOW + input.ttl, topic .. ':since', since)
  return 'installed'
end

-- Decides whose configuration counts, while processes with different ones are alive.
--
-- The one that appeared last is in force. One that it replaced stays retired for as long as some
-- process still declares it, so an old pod that restarts during a deploy undoes nothing. When the
-- processes behind the one in force are gone, as after a rollback, any other may take over.

local RETIREMENT = 600000

-- Gives 'current', 'ignored', or 'installed' if the caller has to install `document` now.
local function declare(topic, document, ttl)
  local id, retired = redis.sha1hex(document), key('retired')
  local state = call('HMGET', key('state'), topic .. ':id', topic .. ':until')
  local current, alive_until = state[1] or '', tonumber(state[2]) or 0
  if current == id then
    call('HSET', key('state'), topic .. ':until', math.max(NOW + ttl, alive_until))
    return 'current'
  end
  call('ZREMRANGEBYSCORE', retired, '-inf', NOW)
  local outranked = alive_until >= NOW and call('ZSCORE', retired, topic .. id)
  call('ZADD', retired, NOW + RETIREMENT, topic .. (outranked and id or current))
  call('PEXPIRE', retired, RETIREMENT)
  if outranked then
    return 'ignored'
  end
  call('HSET', key('state'), topic .. ':id', id, topic .. ':until', NOW + ttl)
  return 'installed'
end

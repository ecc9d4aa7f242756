-- Reads the layout's version, and takes or passes on the lock for migrating it. KEYS[1] is the
-- hash PREFIX:layout.
--
-- Inputs  action: 'read', 'lock', 'unlock', or 'advance' with version and readable_from; owner; lock_ttl
-- Reply   {version, the oldest version of Ackline's layout that can work with it, 1 if we hold the lock}

local context = use('context')
local call, input, NOW = redis.call, context.input, context.now

local LAYOUT = KEYS[1]
local lock = call('HMGET', LAYOUT, 'lock', 'lock_until')
local ours = lock[1] == input.owner

if input.action == 'lock' and (ours or (tonumber(lock[2]) or 0) <= NOW) then
  call('HSET', LAYOUT, 'lock', input.owner, 'lock_until', NOW + input.lock_ttl)
  ours = true
elseif input.action == 'advance' and ours then
  call('HSET', LAYOUT, 'version', input.version, 'readable_from', input.readable_from)
  call('HDEL', LAYOUT, 'lock', 'lock_until')
elseif input.action == 'unlock' and ours then
  call('HDEL', LAYOUT, 'lock', 'lock_until')
end

local layout = call('HMGET', LAYOUT, 'version', 'readable_from')
return { tonumber(layout[1]) or 0, tonumber(layout[2]) or 0, ours and 1 or 0 }

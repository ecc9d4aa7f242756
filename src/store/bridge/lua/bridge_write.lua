-- Writes outcomes into a hash of results, and deletes those that were written long enough ago.
--
--   bridge:TAG           stream of the outcomes that are still to be written (modules/replies.lua)
--   bridge:TAG:written   sorted set of the hash's fields that were written here, by time
--
-- Inputs  hash, tag, ttl
-- Args    for each outcome: its entry in that stream, its field, and its record
-- Reply   1 if there is more to delete

local context = use('context')
local call, input, NOW = redis.call, context.input, context.now

local owed = context.prefix .. 'bridge:' .. input.tag
local written = owed .. ':written'
for at = 2, #ARGV, 3 do
  local entry, field, record = unpack(ARGV, at, at + 2)
  -- Another bridge may have written it, and its reader may have deleted it since.
  if #call('XRANGE', owed, entry, entry) == 1 then
    call('HSET', input.hash, field, record)
    call('ZADD', written, NOW, field)
    call('XDEL', owed, entry)
  end
end

local old = call('ZRANGE', written, '-inf', NOW - input.ttl, 'BYSCORE', 'LIMIT', 0, 500)
if #old > 0 then
  call('HDEL', input.hash, unpack(old))
  call('ZREM', written, unpack(old))
end
return #old == 500 and 1 or 0

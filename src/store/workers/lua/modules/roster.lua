-- A queue's workers. The sorted set `workers` has each by when it counts as dead, and the hash `workers:about`
-- has MessagePack of its lease and of its report for operators (info.rs).
--
-- A worker whose heartbeats rest on idle queues is listed for long, and is in the set `workers:resting` too. It
-- counts as alive only while its one key for all queues, PREFIX:alive:NAME, exists (presence.rs).

local context = use('context')
local call, KEY = redis.call, context.prefix .. 'workers'

local roster = { KEY = KEY }

local function presence_of(name)
  return string.match(context.stream, '^[^{]*') .. 'alive:' .. name
end

function roster.renew(name, lease, report, rest)
  if rest and rest > 0 then
    call('SET', presence_of(name), '1', 'PX', lease)
    call('SADD', KEY .. ':resting', name)
  end
  call('ZADD', KEY, context.now + lease + (rest or 0), name)
  if report then
    call('HSET', KEY .. ':about', name, cmsgpack.pack(lease, report))
  end
end

-- Its lease and its report.
function roster.about(name)
  local packed = call('HGET', KEY .. ':about', name)
  if packed then
    return cmsgpack.unpack(packed)
  end
  return 0, '{}'
end

-- For how much longer a listed worker counts as alive. That is negative if it is dead.
function roster.time_left(name)
  local left = call('ZSCORE', KEY, name) - context.now
  return call('SISMEMBER', KEY .. ':resting', name) == 1 and math.min(left, call('PTTL', presence_of(name))) or left
end

function roster.count_alive()
  local count = call('ZCOUNT', KEY, context.now, '+inf')
  for _, name in ipairs(count > 0 and call('SMEMBERS', KEY .. ':resting') or {}) do
    if (tonumber(call('ZSCORE', KEY, name)) or 0) >= context.now and roster.time_left(name) < 0 then
      count = count - 1
    end
  end
  return count
end

function roster.remove(name)
  call('SREM', KEY .. ':resting', name)
  call('ZREM', KEY, name)
  call('HDEL', KEY .. ':about', name)
  call('HDEL', context.runtime, 'epoch:' .. name)
  use('token').revoke(name)
  use('wake').leave_line(name)
end

-- For a consumer without pending entries, since this drops them for good.
function roster.delete_consumer(name)
  call('XGROUP', 'DELCONSUMER', context.stream, context.group, name)
  call('HDEL', context.runtime, 'suspects:' .. name)
  roster.remove(name)
end

return roster

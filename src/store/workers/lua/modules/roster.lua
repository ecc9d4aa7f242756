-- A queue's workers. The sorted set `workers` has each by when it counts as dead, and the hash `workers:about`
-- has MessagePack of its lease and of its report for operators (info.rs).

local context = use('context')
local call, KEY = redis.call, context.prefix .. 'workers'

local roster = { KEY = KEY }

function roster.renew(name, lease, report, rest)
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

function roster.remove(name)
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

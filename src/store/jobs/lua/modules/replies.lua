-- Reply streams, and those who wait on them.
--
-- The set `waiters:ID` holds the reply streams that want a job's outcome. The sorted set `waited`
-- lists those ids, each with the time after which it may be forgotten if no such job is known.

local context = use('context')
local call, PREFIX = redis.call, context.prefix

local replies = { MIN_TTL = 60000 }

local function add(name, id, outcome, ttl)
  -- What a bridge owes its hash does not expire, since the bridge may be away for long.
  local tag, field = string.match(name, '^ackline%.bridge:(%x+):(.+)$')
  if tag then
    return call('XADD', PREFIX .. 'bridge:' .. tag, '*', 'id', field, 'result', outcome)
  end
  local stream = PREFIX .. 'reply:' .. name
  ttl = math.max(ttl or 0, replies.MIN_TTL)
  call('XADD', stream, 'MINID', '~', math.max(context.now - ttl, 0), '*', 'id', id, 'result', outcome)
  if call('PTTL', stream) < ttl then
    call('PEXPIRE', stream, ttl)
  end
end

-- A producer's key of the wrong type must not stop the job from ending.
function replies.send(name, id, outcome, ttl)
  if not use('isolate').try(add, name, id, outcome, ttl) then
    context.count('replies_failed')
  end
end

function replies.add_waiter(id, name)
  call('SADD', PREFIX .. 'waiters:' .. id, name)
  call('ZADD', PREFIX .. 'waited', context.now + replies.MIN_TTL, id)
  context.exists.waited = true
end

local function tell(id, outcome, ttl)
  for _, name in ipairs(call('SMEMBERS', PREFIX .. 'waiters:' .. id)) do
    replies.send(name, id, outcome, ttl)
  end
  call('DEL', PREFIX .. 'waiters:' .. id)
end

function replies.tell_waiters(ids, outcomes, ttl)
  for i, id in ipairs(ids) do
    if call('ZREM', PREFIX .. 'waited', id) == 1 then
      use('isolate').or_warn(id, 'tell those who wait for it', tell, id, outcomes[i], ttl)
    end
  end
end

return replies

-- Reply streams, and those who wait on them.
--
-- The set `waiters:ID` holds the reply streams that want a job's outcome. The sorted set `waited`
-- lists those ids, each with the time after which it may be forgotten if no such job is known.

local MIN_REPLY_TTL = 60000

local function reply(name, id, outcome, ttl)
  -- What a bridge owes its hash does not expire, since the bridge may be away for long.
  local tag, field = string.match(name, '^ackline%.bridge:(%x+):(.+)$')
  if tag then
    return call('XADD', key('bridge:' .. tag), '*', 'id', field, 'result', outcome)
  end
  local stream = key('reply:' .. name)
  ttl = math.max(ttl or 0, MIN_REPLY_TTL)
  -- A producer's key of the wrong type must not stop the job from ending.
  local added = redis.pcall('XADD', stream, 'MINID', '~', math.max(NOW - ttl, 0), '*', 'id', id, 'result', outcome)
  if type(added) == 'table' then
    count('replies_failed')
  elseif call('PTTL', stream) < ttl then
    call('PEXPIRE', stream, ttl)
  end
end

local function add_waiter(id, name)
  call('SADD', key('waiters:' .. id), name)
  call('ZADD', key('waited'), NOW + MIN_REPLY_TTL, id)
  known_keys.waited = true
end

local function tell_waiters(id, outcome, ttl)
  if in_use('waited') and call('ZREM', key('waited'), id) == 1 then
    for _, name in ipairs(call('SMEMBERS', key('waiters:' .. id))) do
      reply(name, id, outcome, ttl)
    end
    call('DEL', key('waiters:' .. id))
  end
end

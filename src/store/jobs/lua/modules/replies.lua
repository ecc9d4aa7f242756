-- Reply streams.

local context = use('context')
local call, PREFIX = redis.call, context.prefix

local replies = { MIN_TTL = 60000 }

local function add(name, id, outcome, ttl, ...)
  -- What a bridge owes its hash does not expire, since the bridge may be away for long.
  local tag, field = string.match(name, '^ackline%.bridge:(%x+):(.+)$')
  if tag then
    return call('XADD', PREFIX .. 'bridge:' .. tag, '*', 'id', field, 'result', outcome)
  end
  local stream = PREFIX .. 'reply:' .. name
  ttl = math.max(ttl or 0, replies.MIN_TTL)
  call('XADD', stream, 'MINID', '~', math.max(context.now - ttl, 0), '*', 'id', id, 'result', outcome, ...)
  if call('PTTL', stream) < ttl then
    call('PEXPIRE', stream, ttl)
  end
end

-- Any more arguments are more fields. A producer's key of the wrong type must not stop the job from ending.
function replies.send(name, id, outcome, ttl, ...)
  if not use('isolate').try(add, name, id, outcome, ttl, ...) then
    context.count('replies_failed')
  end
end

return replies

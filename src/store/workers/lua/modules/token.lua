-- A cheaper fence, for batches of jobs that have succeeded. The hash `tokens` has, for each worker, the number of
-- its last exchange, and that of the exchange since which Redis has seen every one and has taken no job from it.
-- So the worker still owns what it was given after that.
--
-- Whatever takes a job from a worker deletes its token. A failover that forgets a delivery forgets the exchange
-- that came with it, so the next number does not follow. Then the run of exchanges starts anew.

local context = use('context')
local call, KEY = redis.call, context.prefix .. 'tokens'

local token = {}

-- Takes the input `token` (exchange.rs). Gives whether the worker still owns all that it settles.
function token.pass(worker, given)
  local packed, since = call('HGET', KEY, worker), given.number
  if packed then
    local last, unbroken_since = cmsgpack.unpack(packed)
    since = last == given.number - 1 and unbroken_since or since
  end
  call('HSET', KEY, worker, cmsgpack.pack(given.number, since))
  return given.taken_in > since
end

function token.revoke(worker)
  call('HDEL', KEY, worker)
end

function token.revoke_all()
  call('DEL', KEY)
end

return token

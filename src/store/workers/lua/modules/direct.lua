-- Leave for workers to read the stream with a plain XREADGROUP, which keeps payloads out of Lua. The
-- script that follows each such read says whether the worker may keep what it got.
--
-- The field `direct` of `runtime` is set while nothing that was handed back is waiting, since that has to go first.
-- A worker that finds it gone still keeps what it has read, or else each hand-back would set off more.

local context = use('context')

local direct = {}
local is_revoked = false

-- The caller has found nothing handed back. Gives whether it has leave.
function direct.grant()
  if not is_revoked then
    redis.call('HSET', context.runtime, 'direct', '1')
  end
  return not is_revoked
end

function direct.revoke()
  if not is_revoked then
    redis.call('HDEL', context.runtime, 'direct')
    is_revoked, use('queue').allows_direct = true, false
  end
end

return direct

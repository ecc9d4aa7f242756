-- Leave for workers to read the stream with a plain XREADGROUP, which keeps payloads out of Lua. The
-- script that follows each such read says whether the worker may keep what it got.
--
-- These are fields of `state`:
--   direct         set while nothing that was handed back is waiting, since that has to go first
--   admitted       the cursor of admission.lua, from the first time that leave is given
--   direct_pulse   a copy of `pulse`. A release that knows nothing of that cursor writes only `pulse`.
--   mixed_until    until then, such a release is taken to be at work on this queue

local context = use('context')
local call, STATE = redis.call, context.prefix .. 'state'

local direct = {}
local is_revoked = false

-- The caller has just read `last_entry`, and found nothing handed back. Gives whether it has leave.
function direct.grant(last_entry)
  local fields = call('HMGET', STATE, 'pulse', 'direct_pulse', 'mixed_until')
  if is_revoked or fields[1] ~= fields[2] or (tonumber(fields[3]) or 0) > context.now then
    return false
  end
  call('HSETNX', STATE, 'admitted', last_entry)
  call('HSET', STATE, 'direct', '1')
  return true
end

function direct.revoke()
  if not is_revoked then
    call('HDEL', STATE, 'direct')
    is_revoked, use('state').allows_direct = true, false
  end
end

return direct

-- Questions about the end of the stream. The usual commands for them would copy a whole entry.

local context, group = use('context'), use('group')
local call, STREAM = redis.call, context.stream

local backlog = {}

function backlog.has_unread()
  return call('XLEN', STREAM) > select(2, group.running(STREAM))
end

-- The id of the last entry that was added, even if it is gone. A new group starts there.
function backlog.last_added()
  local PROBE = 'ackline:probe'
  if call('EXISTS', STREAM) == 0 then
    return '0-0'
  end
  call('XGROUP', 'CREATE', STREAM, PROBE, '$')
  local entry = group.last_read(PROBE)
  call('XGROUP', 'DESTROY', STREAM, PROBE)
  return entry
end

return backlog

-- Questions about the end of the stream. The usual commands for them would copy a whole entry.

local context, group = use('context'), use('group')
local call, STREAM = redis.call, context.stream

local backlog = {}

local PROBE = 'ackline:probe'

-- The id of the last entry that was added, even if it is gone. A new group starts there.
function backlog.last_added()
  if call('EXISTS', STREAM) == 0 then
    return '0-0'
  end
  call('XGROUP', 'CREATE', STREAM, PROBE, '$')
  local entry = group.last_read(PROBE)
  call('XGROUP', 'DESTROY', STREAM, PROBE)
  return entry
end

-- Whether the stream has this entry. Only then can a group be made to claim it.
function backlog.has_entry(entry)
  if call('EXISTS', STREAM) == 0 then
    return false
  end
  call('XGROUP', 'CREATE', STREAM, PROBE, '$')
  local claimed = call('XCLAIM', STREAM, PROBE, PROBE, '0', entry, 'FORCE', 'JUSTID')
  call('XGROUP', 'DESTROY', STREAM, PROBE)
  return claimed[1] ~= nil
end

return backlog

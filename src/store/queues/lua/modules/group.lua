-- The consumer group and its pending list, which is the only record of who runs what.

local context = use('context')
local call, STREAM, GROUP = redis.call, context.stream, context.group

-- Pending entries of these two consumers are waiting, not running. Moving an entry to one of them
-- ends the old owner's fence and keeps the job's place in the queue.
local group = { RETURNED = 'ackline:returned', SUSPECTS = 'ackline:suspects' }

-- Runs a command that needs the group. Gives nil if the stream or the group is missing.
function group.try(...)
  local reply = redis.pcall(...)
  if type(reply) ~= 'table' or not reply.err then
    return reply
  end
  if string.find(reply.err, 'NOGROUP') or string.find(reply.err, 'no such key') then
    return nil
  end
  error(reply)
end

-- Rows of {entry, owner, idle time, deliveries}, for the arguments of XPENDING. It creates the group
-- if that is missing, at 0, so that earlier jobs run too.
function group.pending(...)
  local rows = group.try('XPENDING', STREAM, GROUP, ...)
  if not rows then
    call('XGROUP', 'CREATE', STREAM, GROUP, '0', 'MKSTREAM')
    -- What an earlier group has been given is given out again.
    use('token').revoke_all()
    call('DEL', context.prefix .. 'order')
    call('HDEL', context.runtime, 'sorted')
  end
  return rows or {}
end

-- The row of one entry, or nil. It writes nothing.
function group.row(entry)
  return (group.try('XPENDING', STREAM, GROUP, entry, entry, '1') or {})[1]
end

-- An entry that was deleted from outside stays pending until it is claimed. This claim changes nothing else.
function group.forget_if_deleted(entry)
  local row = group.row(entry)
  if row and not call('XCLAIM', STREAM, GROUP, row[2], '0', entry, 'IDLE', row[3], 'JUSTID')[1] then
    context.count('destroyed')
  end
end

function group.is_waiting_room(consumer)
  return consumer == group.RETURNED or consumer == group.SUSPECTS
end

-- Whether a worker has this entry, which may be nil.
function group.is_running(entry)
  local row = entry and group.row(entry)
  return row and not group.is_waiting_room(row[2])
end

-- How many jobs a stream's workers are running, and how many entries are pending in all.
function group.running(stream)
  local summary = group.try('XPENDING', stream, GROUP) or { 0 }
  local running = summary[1]
  for _, row in ipairs(summary[4] or {}) do
    if group.is_waiting_room(row[1]) then
      running = running - row[2]
    end
  end
  return running, summary[1]
end

-- The last entry that a group has read: by default, that of the workers.
function group.last_read(name)
  for _, fields in ipairs(group.try('XINFO', 'GROUPS', STREAM) or {}) do
    local info = use('tables').to_map(fields)
    if info.name == (name or GROUP) then
      return info['last-delivered-id']
    end
  end
  return '0-0'
end

return group

-- Finding a job by its origin.

local context, entry, group, stored = use('context'), use('entry'), use('group'), use('stored')
local call = redis.call

local find = {}

-- A parked job with only its origin, fields and record, which is enough to queue it.
function find.body(origin, stream)
  local packed = call('HGET', (stream or context.stream) .. ':bodies', origin)
  if packed then
    local fields = cmsgpack.unpack(packed)
    context.bytes = context.bytes + #packed
    return { origin = origin, fields = fields, record = fields[4] }
  end
end

-- The job (entry.lua), if it is unfinished.
function find.unfinished(origin)
  local own = stored.get(origin) or { state = 'queued', entry = origin }
  local job
  if own.state == 'queued' then
    job = entry.read(own.entry)
  else
    local body = find.body(origin)
    job = body and entry.describe(nil, body.fields)
  end
  -- An entry that Ackline has added again is not a job of its own.
  if job and job.origin == origin then
    job.stored = own
    return job
  end
end

local function read_entry(id)
  return call('XRANGE', context.stream, id, id)[1]
end

-- The state of a job as users see it, or nil if it has ended or is unknown; and its row in the pending list.
-- An entry that no worker has read is copied to see that it is there, unless `exists` can tell.
function find.state(origin, exists)
  local own = stored.get(origin) or { state = 'queued', entry = origin }
  if own.state ~= 'queued' then
    return own.state
  end
  local row = group.row(own.entry)
  if row and not group.is_waiting_room(row[2]) then
    return 'running', row
  elseif row or (exists or read_entry)(own.entry) then
    return 'waiting', row
  end
end

function find.is_unfinished(origin)
  return (find.state(origin) or 'dead') ~= 'dead'
end

-- The same, which also notices a pending entry that was deleted from outside.
function find.is_still_there(origin)
  local own = stored.get(origin)
  if not own or own.state == 'queued' then
    group.forget_if_deleted(own and own.entry or origin)
  end
  return find.is_unfinished(origin)
end

return find

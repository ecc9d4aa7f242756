-- Says where some unfinished jobs are, without reading their entries.
--
-- Inputs  ids
-- Reply   for each, {state, progress}, or nil if it has ended or is unknown

local context, group = use('context'), use('group')
local call, PREFIX = redis.call, context.prefix

local last_read = group.last_read()

local function status_of(origin)
  if call('HEXISTS', PREFIX .. 'parked', origin) == 1 then
    return call('ZSCORE', PREFIX .. 'retrying', origin) and 'retrying'
      or call('ZSCORE', PREFIX .. 'scheduled', origin) and 'scheduled'
      or call('ZSCORE', PREFIX .. 'suspended', origin) and 'suspended' or 'held'
  end
  local entry = use('place').entry_of(origin)
  local row = group.row(entry)
  if row and not group.is_waiting_room(row[2]) then
    return 'running', call('HGET', PREFIX .. 'notes', 'progress:' .. origin)
  end
  return (row or use('entry_id').before(last_read, entry)) and 'waiting'
end

local statuses = {}
for i, id in ipairs(context.input.ids) do
  local origin = call('HGET', PREFIX .. 'ids', id) or use('entry_id').is_valid(id) and id
  local state, progress
  -- An entry that was cancelled before a worker read it has left only its result.
  if origin and call('EXISTS', use('results').PREFIX .. origin) == 0 then
    state, progress = status_of(origin)
  end
  statuses[i] = state and { state, progress or false } or false
end
return statuses

-- Says where some unfinished jobs are, without reading their entries.
--
-- Inputs  ids
-- Reply   for each, {state, progress}, or nil if it has ended or is unknown

local context = use('context')
local call, last_read = redis.call, use('group').last_read()

-- An entry that was cancelled before a worker read it has left only its result.
local function is_unread(entry)
  return use('order').rank(entry)
    or use('entry_id').before(last_read, entry) and call('EXISTS', use('results').PREFIX .. entry) == 0
end

local statuses = {}
for i, id in ipairs(context.input.ids) do
  local origin = use('names').origin(id, nil, use('ids').oldest)
  local state = origin and use('find').state(origin, is_unread)
  local progress = state == 'running' and call('HGET', context.prefix .. 'notes', 'progress:' .. origin)
  statuses[i] = state and state ~= 'dead' and { state, progress } or false
end
return statuses

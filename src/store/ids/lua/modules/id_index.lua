-- The sorted set `jobs:by_id` finds the jobs that have an id in their fields, and do not hold it:
--
--   successor   an entry that is to replace the holder, once a worker has checked it
--   dead        a dead job
--   conflict    a job that died because another had the id
--   signal      a signal on its way to the job with the id

local context, entry_id = use('context'), use('entry_id')
local call, KEY = redis.call, context.prefix .. 'jobs:by_id'

local id_index = {}

local function start_of(id, role)
  return id .. '\n' .. role .. '\n'
end

function id_index.add(id, role, origin)
  call('ZADD', KEY, 0, start_of(id, role) .. entry_id.sortable(origin))
  context.exists['jobs:by_id'] = true
end

-- Gives whether it was there.
function id_index.remove(id, role, origin)
  return call('ZREM', KEY, start_of(id, role) .. entry_id.sortable(origin)) == 1
end

local function origins_in(...)
  local origins = context.has_key('jobs:by_id') and call('ZRANGE', KEY, ...) or {}
  for i, member in ipairs(origins) do
    origins[i] = entry_id.unsorted(member)
  end
  return origins
end

-- The origins of the oldest so many, which may have to be before another.
function id_index.first(id, role, most, before)
  local start = start_of(id, role)
  return origins_in('[' .. start, '(' .. start .. (before and entry_id.sortable(before) or '~'), 'BYLEX', 'LIMIT', 0,
    most)
end

function id_index.last(id, role)
  return origins_in('(' .. start_of(id, role) .. '~', '[' .. start_of(id, role), 'BYLEX', 'REV', 'LIMIT', 0, 1)[1]
end

-- The origins of the newest dead jobs and conflicts.
function id_index.all_dead(id)
  return origins_in('(' .. start_of(id, 'dead') .. '~', '[' .. start_of(id, 'conflict'), 'BYLEX', 'REV', 'LIMIT', 0,
    100)
end

return id_index

-- The entries that were lately dropped as duplicates, so that whoever asks after one learns where it went.
--
--   duplicates   sorted set of "ENTRY DROPPED_AT ID", by the time in ENTRY
--
-- The field `unlogged` of `runtime` counts those that no process has written in its log.

local context, entry_id = use('context'), use('entry_id')
local call, KEY = redis.call, context.prefix .. 'duplicates'

local duplicates = {}

local MOST, TTL = 10000, 3600000

function duplicates.remember(jobs)
  local values = {}
  for i, job in ipairs(jobs) do
    values[2 * i - 1] = string.match(job.origin, '^%d+')
    values[2 * i] = string.format('%s %d %s', job.origin, context.now, job.id)
  end
  call('ZADD', KEY, unpack(values))
  call('PEXPIRE', KEY, TTL)
  use('queue').unlogged = call('HINCRBY', context.runtime, 'unlogged', #jobs)
  local oldest = call('ZRANGE', KEY, 0, -MOST - 1)
  if oldest[1] then
    call('ZREM', KEY, unpack(oldest))
  end
end

-- For a caller that logs them: how many there are, and {entry, id} of the last hundred.
function duplicates.take_unlogged(count)
  local rows = {}
  for i, member in ipairs(call('ZRANGE', KEY, -math.min(count, 100), -1)) do
    rows[i] = { string.match(member, '^(%S+) %d+ (.*)$') }
  end
  call('HDEL', context.runtime, 'unlogged')
  return { count, rows }
end

-- The id of the job that this entry was a duplicate of.
function duplicates.original_of(entry)
  local time = entry_id.is_valid(entry) and string.match(entry, '^%d+')
  for _, member in ipairs(time and call('ZRANGE', KEY, time, time, 'BYSCORE') or {}) do
    local origin, dropped_at, id = string.match(member, '^(%S+) (%d+) (.*)$')
    if origin == entry and context.now - dropped_at < TTL then
      return id
    end
  end
  return false
end

return duplicates

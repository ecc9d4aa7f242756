-- Finding the job that kills its workers, by halving.
--
-- A job that has been through two crashes is a suspect. Its stored `crash_group` says how many suspects,
-- itself included, one worker may run together. Every further crash halves that. Only a crash in a group
-- of one raises the delivery count, and so counts towards max_crashes.

local context, returns, stored = use('context'), use('returns'), use('stored')
local call = redis.call

local suspects = {}

-- For each dead worker, how many of its jobs are suspects now.
local counts = {}

-- A worker's leases do not all run out at once, so `runtime` keeps the first count for the calls that follow.
local function count_of(owner)
  local count = 0
  for _, row in ipairs(use('group').pending('-', '+', 2000, owner)) do
    count = count + (returns.is_suspect(row[4] + 1) and 1 or 0)
  end
  count = math.max(count, tonumber(call('HGET', context.runtime, 'suspects:' .. owner)) or 0)
  call('HSET', context.runtime, 'suspects:' .. owner, count)
  return count
end

-- Also gives the entry's origin.
function suspects.group_of(entry)
  local job = use('entry').read(entry)
  return (job and stored.get(job.origin) or {}).crash_group or 1, job and job.origin
end

-- Notes a crash of an entry's owner. Gives the entry's new delivery count.
function suspects.crashed(entry, owner, deliveries)
  if not returns.is_suspect(deliveries + 1) then
    return deliveries + 1
  end
  counts[owner] = counts[owner] or count_of(owner)
  local before, origin = suspects.group_of(entry)
  before = returns.is_suspect(deliveries) and before or math.huge
  if origin then
    stored.keep(origin, 'crash_group', math.ceil(math.min(before, counts[owner]) / 2))
  end
  return (before == 1 or before == math.huge) and deliveries + 1 or deliveries
end

return suspects

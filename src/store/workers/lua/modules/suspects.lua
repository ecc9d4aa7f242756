-- Finding the job that kills its workers, by halving.
--
-- A job that has been through two crashes is a suspect. The hash `suspects` gives each one's group: how
-- many suspects, itself included, one worker may run together. Every further crash halves the group.
-- Only a crash in a group of one raises the delivery count, and so counts towards max_crashes.

local context, group, returns = use('context'), use('group'), use('returns')
local call, SUSPECTS = redis.call, context.prefix .. 'suspects'

local suspects = {}

-- For each dead worker, how many of its jobs are suspects now.
local company = {}

-- A worker's leases do not all run out at once, so the first count is kept for the calls that follow.
local COMPANY_TTL = 60000

local function count_company(owner)
  local key, count = context.prefix .. 'company:' .. owner, 0
  for _, row in ipairs(group.pending('-', '+', 2000, owner)) do
    count = count + (returns.is_suspect(row[4] + 1) and 1 or 0)
  end
  count = math.max(count, tonumber(call('GET', key)) or 0)
  call('SET', key, count, 'PX', COMPANY_TTL)
  return count
end

function suspects.group_of(entry)
  return tonumber(call('HGET', SUSPECTS, entry)) or 1
end

-- Notes a crash of an entry's owner. Gives the entry's new delivery count.
function suspects.crashed(entry, owner, deliveries)
  if not returns.is_suspect(deliveries + 1) then
    return deliveries + 1
  end
  company[owner] = company[owner] or count_company(owner)
  local before = returns.is_suspect(deliveries) and suspects.group_of(entry) or math.huge
  call('HSET', SUSPECTS, entry, math.ceil(math.min(before, company[owner]) / 2))
  return (before == 1 or before == math.huge) and deliveries + 1 or deliveries
end

return suspects

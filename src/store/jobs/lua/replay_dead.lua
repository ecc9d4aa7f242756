-- Replays, purges or only counts dead jobs: the last with one id, or some of those that match.
--
-- Inputs  action ('replay', 'purge' or 'count'); either id and is_one_of_many, or having, group, after and up_to
-- Args    a new payload, for a job that is replayed by its id. The input `reserved` then has the reserved names.
-- Reply   {how many were done, skipped {id, reason}..., the entry to go on after}, or BEHIND

local context, dead, walk = use('context'), use('dead'), use('walk')
local call, input = redis.call, context.input

local done, skipped = 0, {}

-- What has been undone must not be gone on from by accident.
local function has_cleaned_up(job)
  return job.stored.has_journal and use('journal').has_cleaned_up(job.origin)
    and 'its clean-up steps have run, so it is resumed only when it is retried by its id'
end

local function act(entry)
  if input.action == 'replay' then
    local job = dead.revive(entry)
    local obstacle = use('revival').obstacle(entry, job) or ARGV[2] and use('revival').obstacle_to_edit(job)
      or (input.is_one_of_many or not input.id) and has_cleaned_up(job)
    if obstacle then
      skipped[#skipped + 1] = { entry[2][2], obstacle }
      return
    end
    use('revival').retry(entry, job, ARGV[2])
  elseif input.action == 'purge' then
    dead.purge(entry)
    context.count('dead_purged')
  end
  done = done + 1
end

-- An entry that nobody has seen may have overtaken a dead job.
if input.action == 'replay' and context.has_key('jobs:by_id') and not use('admission').catch_up('+') then
  return use('admission').BEHIND
end

local cursor = false
if input.id then
  local entry = dead.find(input.id)
  if entry then
    act(entry)
  end
elseif input.action == 'count' and not next(input.having) then
  local group = input.group
  done = group
    and call('ZLEXCOUNT', dead.STREAM .. ':by_group', '[' .. group, '[' .. dead.group_member(group, input.up_to))
    or call('XLEN', dead.STREAM)
else
  local is_spent = walk.allowance(input.action == 'count' and 1000 or 100)
  cursor = walk.dead(input.group, false, input.after, input.up_to, function(entry)
    if walk.is_wanted(dead.describe(entry)) then
      act(entry)
    end
    return is_spent(entry[2])
  end)
end
return { done, skipped, cursor }

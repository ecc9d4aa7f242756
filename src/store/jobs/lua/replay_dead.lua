-- Replays, purges or only counts dead jobs: the last with one id, or some of those that match.
--
-- Inputs  action ('replay', 'purge' or 'count'); either id, or having, group, after and up_to
-- Reply   {how many were done, skipped {id, reason}..., the entry to go on after}

local context, dead, walk = use('context'), use('dead'), use('walk')
local call, input = redis.call, context.input

local done, skipped = 0, {}

-- On an ordered queue, a job goes before the later ones of its key.
local function enqueue(job, fields)
  job.key = use('state').limits.ordered and use('entry').describe(nil, fields).key
  if not job.key or use('key_limit').has_slot(job.key, job.origin) then
    return use('place').add_again(job, fields)
  end
  call('HSET', context.prefix .. 'parked', job.origin, cmsgpack.pack(fields))
  use('key_limit').readmit(job)
  use('key_limit').refill(job.key)
end

-- Gives the reason if the job has to stay dead.
local function replay(entry)
  local job, fields, place = dead.describe(entry), entry[2], use('place')
  if #fields == dead.HEADER + 2 and fields[dead.HEADER + 1] == '_packed' then
    return 'it has too many fields to be a job'
  end
  if #fields == dead.HEADER then
    return 'its entry was deleted from outside while it ran'
  end
  if place.find(job.id) then
    return 'a job with the same id is unfinished'
  end
  local record = use('record').renewed(fields[8], '"attempts":0,"delayed":true,"replayed_at":' .. context.now)
  job.expires_in = use('entry').field(job, 'expires_in')
  enqueue(job, place.with_record(job, record))
  if job.id ~= job.origin then
    call('HSET', context.prefix .. 'ids', job.id, job.origin)
  end
  use('reports').send('retried', { use('entry').field(job, 'ackline.parent') }, { job.origin }, { '' })
  call('DEL', use('results').PREFIX .. job.id)
end

local function act(entry)
  local obstacle = input.action == 'replay' and replay(entry)
  if obstacle then
    skipped[#skipped + 1] = { entry[2][2], obstacle }
    return
  end
  if input.action ~= 'count' then
    dead.forget(entry, input.action == 'replay')
    context.count(input.action == 'replay' and 'replayed' or 'dead_purged')
  end
  done = done + 1
end

local cursor = false
if input.id then
  local entry = dead.with_id(input.id)
  if entry then
    act(entry)
  end
elseif input.action == 'count' and not next(input.having) then
  local group = input.group
  done = group
    and call('ZLEXCOUNT', dead.STREAM .. ':by_group', '[' .. group, '[' .. dead.group_member(group, input.up_to))
    or call('XLEN', dead.STREAM)
else
  local is_spent = walk.allowance(input.action == 'count' and 1000 or 200)
  cursor = walk.dead(input.group, false, input.after, input.up_to, function(entry)
    if walk.is_wanted(dead.describe(entry)) then
      act(entry)
    end
    return is_spent(entry[2])
  end)
end
return { done, skipped, cursor }

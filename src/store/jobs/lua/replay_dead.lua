-- Replays, purges or only counts dead jobs: the last with one id, or some of those that match.
--
-- Inputs  action ('replay', 'purge' or 'count'); either id, or having, group, after and up_to
-- Reply   {how many were done, skipped {id, reason}..., the entry to go on after}, or BEHIND

local context, dead, walk = use('context'), use('dead'), use('walk')
local call, input = redis.call, context.input

local done, skipped = 0, {}

local function why_not_replayed(entry, job)
  if #entry[2] == dead.HEADER + 2 and entry[2][dead.HEADER + 1] == '_packed' then
    return 'it has too many fields to be a job'
  elseif #entry[2] == dead.HEADER then
    return 'its entry was deleted from outside while it ran'
  elseif job.stored.is_overtaken then
    return 'a later job with the same id has overtaken it'
  elseif job.stored.is_called_off then
    return 'its workflow was called off, or overtaken by a later one with the same id'
  elseif job.id ~= job.origin then
    local ids = use('ids')
    local own = ids.get(job.id)
    if use('claims').forget_deleted(job.id) then
      ids.save({ job.id })
    end
    if ids.is_unfinished(own) then
      return 'a job with the same id is unfinished'
    elseif not own.kind or use('entry_id').time(own.boundary or '0') <= context.now then
      return nil
    elseif own.kind ~= job.stored.kind then
      return 'its id belongs to a job with another type or key'
    elseif string.find(own.ended or '', '^succeeded') and not (job.debounce or job.replace) then
      return 'a job with the same id has succeeded'
    end
  end
end

local function replay(entry, job)
  local batch = use('record').read(job.record).batch
  job.new_record = cjson.encode({ attempts = 0, delayed = true, replayed_at = context.now, batch = batch })
  if job.key and use('queue').limits.ordered then
    use('isolate').try(use('key_limit').keep_place, job)
  end
  dead.unindex(entry, job)
  job.stored.kind, job.stored.has_predecessor = nil, nil
  use('transition')({ job }, 'queued')
  use('timers').watch_expiry(job)
  if job.id ~= job.origin then
    local first = use('ids').get(job.id).last == job.origin and use('ids').get(job.id).first
    use('ids').reset(job.id).since = first or nil
    use('ids').give_to(job)
    use('ids').save({ job.id })
  end
  use('reports').send('retried', { job.parent }, { job.origin }, { '' })
  call('DEL', use('results').PREFIX .. job.id, use('results').PREFIX .. job.origin)
  context.count('replayed')
end

local function act(entry)
  if input.action == 'replay' then
    local job = dead.revive(entry)
    local obstacle = why_not_replayed(entry, job)
    if obstacle then
      skipped[#skipped + 1] = { entry[2][2], obstacle }
      return
    end
    replay(entry, job)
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
  local is_spent = walk.allowance(input.action == 'count' and 1000 or 200)
  cursor = walk.dead(input.group, false, input.after, input.up_to, function(entry)
    if walk.is_wanted(dead.describe(entry)) then
      act(entry)
    end
    return is_spent(entry[2])
  end)
end
return { done, skipped, cursor }

-- The rule by which a new entry gets its id, is a duplicate, or is in conflict with another kind of job.

local entry_id, find, ids = use('entry_id'), use('find'), use('ids')
local call, RESULT = redis.call, use('results').PREFIX

local claims = {}

-- The ids whose jobs this call has seen.
local is_checked = {}
-- The last outcome for each id's map, once it has been read.
local outcomes = {}

-- Gives whether it has changed the map. A job that was deleted from outside holds nothing.
function claims.forget_deleted(id)
  local own, has_changed = ids.get(id), false
  for _, role in ipairs({ 'job', 'earlier' }) do
    if own[role] and not find.is_still_there(own[role]) then
      own[role], has_changed = nil, true
    end
  end
  local successor = own.has_successors and use('id_index').first(id, 'successor', 1)[1]
  if own.has_successors and not (successor and find.is_still_there(successor)) then
    if successor then
      use('id_index').remove(id, 'successor', successor)
    end
    own.has_successors, has_changed = use('id_index').last(id, 'successor') and true or nil, true
  end
  if has_changed and own.job and not own.earlier then
    use('promotion').release_successors({ own.job })
  end
  return has_changed
end

local function is_taken(job)
  local own = ids.get(job.id)
  if ids.is_unfinished(own) and not is_checked[job.id] and claims.forget_deleted(job.id) then
    ids.save({ job.id })
  end
  is_checked[job.id] = true
  return ids.is_unfinished(own) or own.boundary and not entry_id.before(own.boundary, job.origin)
end

-- It names neither the other job's type nor its key, which may be another tenant's.
local function conflict_with(job, kind)
  if kind and kind ~= ids.kind_of(job) then
    local has_same_type = string.match(kind, '^(.*)\n') == job.type or not job.type and string.sub(kind, 1, 1) == '\n'
    return 'the id "' .. job.id .. '" belongs to a job with another ' .. (has_same_type and 'key' or 'type')
  end
end

local function load(jobs)
  local names = {}
  for i, job in ipairs(jobs) do
    names[i] = job.id
  end
  ids.load(names)
end

-- The first of these new entries that is in conflict, and why. It gives out no id.
function claims.first_conflict(jobs)
  local kinds = {}
  load(jobs)
  for _, job in ipairs(jobs) do
    kinds[job.id] = kinds[job.id] or is_taken(job) and ids.get(job.id).kind or ids.kind_of(job)
    local conflict = conflict_with(job, kinds[job.id])
    if conflict then
      return job, conflict
    end
  end
end

-- Gives whether the job has the id, or is to have it.
local function claim(job, stale_results)
  if not job.replaces and ids.give_if_unknown(job) then
    stale_results[#stale_results + 1] = RESULT .. job.id
    return true
  end
  local own = ids.get(job.id)
  job.was_cancelled = own.cancelled_up_to and not entry_id.before(own.cancelled_up_to, job.origin)
  if own.job == job.origin or own.earlier == job.origin then
    return false
  elseif not is_taken(job) then
    own = ids.reset(job.id, ids.kind_of(job))
    stale_results[#stale_results + 1] = RESULT .. job.id
    if not job.replaces then
      ids.give_to(job)
      return true
    end
  end
  job.conflict = conflict_with(job, own.kind) or not job.replaces and entry_id.time(job.origin) < (own.retried_at or 0)
    and 'a dead job with the id "' .. job.id .. '" was retried after this one was added'
  if job.replaces and not job.conflict then
    use('id_index').add(job.id, 'successor', job.origin)
    own.has_successors = true
    return true
  end
  job.is_duplicate = not job.conflict
  job.original = own.job or ids.newest(job.id) or own.earlier
  if job.is_duplicate and not job.original then
    -- Now, since a later one of these entries may take the id.
    local is_awaited = job.reply_to or use('context').input.waiter
    outcomes[own] = outcomes[own] or is_awaited and (ids.last_outcome(job.id) or use('outcome').of(job, 'cancelled', 0))
    job.ended_original, job.outcome = own.last, outcomes[own]
  end
end

-- Gives new entries their ids, in their order. A job may get `conflict` instead, which is the reason; or
-- `is_duplicate`, with the origin of its `original` if that is unfinished, and else with `ended_original`
-- and, if anyone waits for it, `outcome`.
function claims.run(jobs)
  local claimed, stale_results = {}, {}
  load(jobs)
  for _, job in ipairs(jobs) do
    if claim(job, stale_results) then
      claimed[#claimed + 1] = job.id
    end
  end
  if claimed[1] then
    ids.save(claimed)
  end
  if stale_results[1] then
    call('DEL', unpack(stale_results))
  end
end

return claims

-- Entries with ackline.debounce or ackline.replace. Once a worker has checked such an entry, it takes its id
-- from the job that has it. That job is superseded: it ends without an outcome, and its successor stands for it.
--
-- A job that cannot be superseded at that moment becomes the id's `earlier` job (ids.lua), and its successor
-- is held until it has ended. It is superseded if it comes back from a worker (requests.lua).

local context, entry_id, find, ids = use('context'), use('entry_id'), use('find'), use('ids')
local call, before = redis.call, entry_id.before

local replacing = {}

-- As in job/replacement.rs.
local CATCH_UP = 500
-- One call copies at most so many bytes of signals.
local MAX_PASSED_BYTES = 65536

-- `first` is the first entry that the job stands for.
local function supersede(job, first)
  local own = ids.get(job.id)
  first = first or job.origin
  use('stored').load({ job }, context.stream)
  if own.job then
    own.since = own.since and before(own.since, first) and own.since or first
    use('isolate').or_warn(job.id, 'pass on its waiters', use('waiters').pass_on, job, job.origin, nil, true)
    if job.stored.has_inbox then
      use('inbox').pass_on(job.origin, own.job)
    end
  else
    local outcome = ids.extend_last_outcome(job.id, first) or use('outcome').of(job, 'cancelled', 0)
    use('waiters').pass_on(job, nil, outcome)
    use('waiters').tell_range(job.id, first, job.origin, outcome)
  end
  use('endings').finish(job, { state = 'superseded' })
end

-- A batch's callback is not replaced, and neither is a workflow that has begun or a job that has been cancelled.
local function is_irreplaceable(job)
  use('stored').load({ job }, context.stream)
  return job.after_batch or job.stored.has_journal or job.stored.is_cancelled
    or job.stored.has_inbox and use('inbox').bytes(job.origin) > MAX_PASSED_BYTES
end

-- For the `earlier` job of an id, of which migrated data may have several. Gives true if it is superseded.
function replacing.give_way(job)
  local own = ids.get(job.id)
  local is_earlier = own.earlier == job.origin
  if not (is_earlier or before(job.origin, own.job or own.last or job.origin)) or is_irreplaceable(job) then
    return false
  end
  local first = is_earlier and own.earlier_since
  if is_earlier then
    own.earlier, own.earlier_since = nil, nil
  end
  if not own.job then
    use('expiries').add('ids', entry_id.time(own.boundary or job.origin), { job.id })
  elseif is_earlier then
    use('promotion').release_successors({ own.job })
  end
  supersede(job, first)
  ids.save({ job.id })
  return true
end

-- Gives true if the holder stays.
local function displace(holder, since, is_overdue)
  local own, state = ids.get(holder.id), holder.stored.state
  -- In a steady stream, a job that is past its max_wait would be replaced for ever before its turn came.
  local has_had_its_wait = is_overdue and state ~= 'scheduled' and state ~= 'retrying' and not own.earlier
  if not (has_had_its_wait or use('group').is_running(holder.entry) or is_irreplaceable(holder)) then
    supersede(holder, since)
    return false
  end
  own.earlier, own.earlier_since = holder.origin, since
  use('requests').ask_to_give_way(holder.origin)
  return true
end

-- Gives an entry its id. Gives when the wait began that it goes on with, or false if it is superseded itself.
function replacing.take_over(job, max_wait)
  local own, id_index = ids.get(job.id), use('id_index')
  local older = id_index.first(job.id, 'successor', -1, job.origin)
  local holder = own.job and own.job ~= job.origin and find.unfinished(own.job)
  id_index.remove(job.id, 'successor', job.origin)
  if before(job.origin, own.job or own.last or job.origin) then
    own.has_successors = id_index.last(job.id, 'successor') and true or nil
    supersede(job)
    ids.save({ job.id })
    return false
  end
  local first_at, since = holder and own.first_at, holder and own.since
  own.since = not holder and own.since or nil
  -- So that no later job of its key passes it, when those that it replaces leave their places.
  if job.key then
    use('isolate').try(use('key_limit').keep_place, job)
  end
  ids.give_to(job)
  if holder and displace(holder, since, max_wait and (first_at or math.huge) + max_wait <= context.now) then
    first_at = nil
  end
  -- Other workers have these, and would only find them superseded.
  for _, origin in ipairs(older) do
    local other = find.unfinished(origin)
    id_index.remove(job.id, 'successor', origin)
    if other then
      supersede(other)
    end
  end
  own.has_successors, own.has_max_wait = id_index.last(job.id, 'successor') and true or nil, max_wait and true
  own.first_at = first_at
    or math.max(entry_id.time(job.origin), context.now + math.min(CATCH_UP - (max_wait or math.huge), 0))
  ids.save({ job.id })
  -- With max_wait there may never be a last run, so each run's result stays until the next.
  if not max_wait then
    call('DEL', use('results').PREFIX .. job.id)
  end
  -- It may have been given signals meanwhile.
  job.stored = nil
  use('stored').load({ job }, context.stream)
  job.stored.has_predecessor = own.earlier and true
  return own.first_at
end

return replacing

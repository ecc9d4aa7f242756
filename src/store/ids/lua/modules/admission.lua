-- A bare XADD runs no script, so what an enqueue script would do happens later: an entry is admitted when it
-- gets its id or is dropped as a duplicate, joins its batch, and has its expiry watched.
--
-- Entries are admitted in the stream's order, up to the cursor `admitted` of `runtime`. A worker moves that
-- as it reads, and whoever asks about an id moves it to the end first. So no answer depends on an entry
-- that nobody has seen. It does no harm to admit an entry twice.

local context, entry_id, queue = use('context'), use('entry_id'), use('queue')

-- The reply of a script that has to be called again, since it has not caught up.
local admission = { BEHIND = { ok = 'BEHIND' } }

local PORTION = 1000

local function leave_duplicate(job)
  -- A callback cannot be waited for by its own batch, and a member counts once.
  local is_awaited = job.original and job.batch and use('ids').get(job.id).after_batch ~= job.batch
    and not use('batches').has_member(job.batch, job.original)
  if job.original or job.outcome then
    use('waiters').pass_on(job, job.original, job.outcome, is_awaited)
  end
  if job.batch then
    use('batches').leave(job.batch, job.origin)
  end
end

local function drop_duplicates(jobs)
  for _, job in ipairs(jobs) do
    use('isolate').or_warn(job.id, 'answer its duplicate', leave_duplicate, job)
    job.is_gone = true
  end
  use('isolate').or_warn(jobs[1].id, 'note its duplicate', use('duplicates').remember, jobs)
  use('transition')(jobs, 'ended')
  context.count('duplicates', #jobs)
end

-- For a job that is not unique, and whose id is taken.
local function add_without_id(job)
  local fields = {}
  for i = 1, #job.fields, 2 do
    local name = string.lower(job.fields[i])
    if name ~= 'id' and name ~= 'ackline.dedup_ttl' then
      fields[#fields + 1] = job.fields[i]
      fields[#fields + 1] = job.fields[i + 1]
    end
  end
  redis.call('XADD', context.stream, '*', unpack(fields))
  use('transition')({ job }, 'ended')
  use('wake').watcher()
  job.is_gone = true
end

local function accept(job)
  local fault = job.conflict
  if fault then
    job.id, job.refused_id = job.origin, job.id
  end
  -- It would wait for that batch's callback, and the callback for it.
  local is_circular = job.batch and job.replaces and use('ids').get(job.id).after_batch == job.batch
  if job.batch and not is_circular then
    local has_joined, reason = use('isolate').try(use('batches').join, job.batch, job.origin)
    fault = fault or not has_joined and 'it cannot join its batch: ' .. reason
  end
  if fault then
    use('endings').finish(job, { state = 'dead', reason = fault })
    job.is_gone = true
  elseif job.was_cancelled then
    use('endings').finish(job, use('requests').cancellation(job))
    job.is_gone = true
  elseif job.expires_in then
    use('timers').watch_expiry(job)
  end
end

local function admit_together(jobs)
  local named, duplicates = {}, {}
  for _, job in ipairs(jobs) do
    if job.priority and not queue.is_sorted then
      use('order').start_sorting()
    end
    named[#named + 1] = job.id ~= job.origin and not job.record and job or nil
  end
  if named[1] then
    use('claims').run(named)
  end
  for _, job in ipairs(jobs) do
    local is_taken = job.is_duplicate or job.conflict
    if is_taken and #job.fields <= 2000 and use('entry').field(job, 'ackline.unique') == 'false' then
      add_without_id(job)
    elseif job.is_duplicate then
      duplicates[#duplicates + 1] = job
    elseif (job.conflict or job.batch or job.expires_in or job.was_cancelled) and not job.record then
      accept(job)
    end
  end
  if duplicates[1] then
    drop_duplicates(duplicates)
  end
end

-- `jobs` are all that come next after the cursor, apart from some that need no admission.
local function admit(jobs)
  local first, last = 1, jobs[#jobs].entry
  for i, job in ipairs(jobs) do
    -- A signal is for the job that has the id after the entries before it, and before those after it.
    if job.addressee and not job.record then
      admit_together({ unpack(jobs, first, i - 1) })
      use('signals').admit(job)
      first = i
    end
  end
  admit_together(first == 1 and jobs or { unpack(jobs, first) })
  queue.admitted = last
  redis.call('HSET', context.runtime, 'admitted', last)
end

-- Admits a portion of the entries up to a bound of XRANGE. Gives whether it got that far.
function admission.catch_up(up_to)
  local walk, jobs = use('walk'), {}
  local is_spent = walk.allowance(PORTION)
  local has_stopped = walk.stream(context.stream, false, '(' .. queue.admitted, up_to, function(found)
    jobs[#jobs + 1] = use('entry').describe(found[1], found[2])
    return is_spent(found[2])
  end)
  if jobs[1] then
    admit(jobs)
  end
  return not has_stopped
end

-- The same for whatever may have this name, which is an id or an origin.
function admission.catch_up_with(name)
  return admission.catch_up(entry_id.is_reserved(name) and name or '+')
end

-- For entries that this call has just read or added, in their order. Those that have ended get `is_gone`.
-- Gives false if earlier entries have to be admitted first, and that takes another call.
function admission.admit(jobs)
  local first = 1
  while jobs[first] and not entry_id.before(queue.admitted, jobs[first].entry) do
    first = first + 1
  end
  if not jobs[first] then
    return true
  elseif not admission.catch_up('(' .. jobs[first].entry) then
    return false
  end
  admit(first == 1 and jobs or { unpack(jobs, first) })
  return true
end

return admission

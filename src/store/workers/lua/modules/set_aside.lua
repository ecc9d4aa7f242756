-- Settlements that need the job's fields: it ends without success, waits for later, or is handed back.
-- Each function takes the columns of settle.lua. `deadlines` has the end of expires_in for a job that waits.

local context, endings, obey, upstream = use('context'), use('endings'), use('obey'), use('upstream')
local limits = use('queue').limits

local set_aside = {}

local function value_of(settled, column, i)
  return settled[column] and settled[column][i]
end

-- The jobs that still exist, each with its index `i`, and with what all verbs have to know of it.
local function read(settled)
  local found, jobs = use('owned').read(settled), {}
  for i = 1, #settled.entries do
    local job = found[i]
    local has_run = upstream.has_run(settled, i, job)
    if job then
      job.i, job.has_run, job.new_record = i, has_run, value_of(settled, 'records', i)
      job.deadline, job.clears_checkpoint = value_of(settled, 'deadlines', i),
        value_of(settled, 'clears_checkpoints', i)
      jobs[#jobs + 1] = job
    end
  end
  context.count('destroyed', #settled.entries - #jobs)
  return jobs
end

-- Takes jobs from their worker to a state outside the stream. On a key that runs in order, those that
-- have `keeps_place` keep it.
local function park(jobs, state)
  local names, origins, keep_places = {}, {}, {}
  use('transition')(jobs, state)
  for _, job in ipairs(jobs) do
    if context.has_key('notes') then
      redis.call('HDEL', context.prefix .. 'notes', 'progress:' .. job.origin,
        job.clears_checkpoint and 'checkpoint:' .. job.origin or '')
    end
    if job.deadline then
      use('timers').set('deadline:' .. job.origin, job.deadline + 1)
    end
    if job.key then
      names[#names + 1] = job.key
      origins[#names], keep_places[#names] = job.origin, job.keeps_place
    end
  end
  if names[1] and context.has_key('lines') then
    use('key_limit').release(names, origins, keep_places)
  end
end

-- Gives false if the job is superseded itself.
local function replace(job, max_wait)
  local first_at = use('replacing').take_over(job, max_wait)
  if first_at then
    job.due = math.min(job.due, first_at + (max_wait or math.huge))
    local is_delayed = use('entry').field(job, 'delay') or use('entry').field(job, 'run_at')
    job.keeps_place = job.due <= context.now or limits.ordered and not is_delayed
  end
  return first_at
end

local IS_ABSOLUTE = { delay = true, defer = true, pause = true, replace = true }

-- Columns: times, which are absolute for some causes; records; retrying, for a job that has run before;
-- excuses; reasons; max_waits; handlers; clears_checkpoints.
function set_aside.park(settled, report)
  local cause, waiting, counted = settled.cause, { scheduled = {}, retrying = {} }, { retried = 0, snoozed = 0 }
  for _, job in ipairs(read(settled)) do
    local i, state, total = job.i, value_of(settled, 'retrying', job.i) and 'retrying' or 'scheduled', 'snoozed'
    job.keeps_place = cause == 'defer' or limits.ordered and cause ~= 'delay'
    if not (job.has_run and upstream.is_excused(settled, i, job, report)) then
      job.due, total = settled.times[i] + (IS_ABSOLUTE[cause] and 0 or context.now), cause == 'retry' and 'retried'
        or total
      upstream.act_on_cause(settled, i, job)
    end
    if cause == 'pause' then
      job.due = (use('queue').paused_types or {})[job.type] or context.now
    end
    counted[total] = counted[total] + (IS_ABSOLUTE[cause] and 0 or 1)
    if cause == 'replace' then
      -- It may have been superseded by the one before it, and is parked at once since the next may replace it.
      if use('group').row(job.entry) and replace(job, value_of(settled, 'max_waits', i)) then
        park({ job }, state)
      end
    elseif not obey(job, job.has_run) then
      table.insert(waiting[state], job)
    end
  end
  for state, jobs in pairs(waiting) do
    if jobs[1] then
      park(jobs, state)
    end
  end
  context.count('retried', counted.retried)
  context.count('snoozed', counted.snoozed)
end

-- Columns: outcomes, attempts, records, ids, origins, excuses, payloads, clears_checkpoints.
function set_aside.finish(settled, report)
  for i, id in ipairs(settled.entries) do
    -- If the body was deleted from outside, the outcome is still worth keeping.
    local found = use('entry').read(id)
    local job = found or { entry = id, origin = value_of(settled, 'origins', i) or id, fields = {},
      id = settled.ids[i] }
    job.clears_checkpoint, job.keeps_place = value_of(settled, 'clears_checkpoints', i), limits.ordered
    local has_run = upstream.has_run(settled, i, job)
    if settled.state ~= 'cancelled' and use('requests').is_cancelled(job.origin) then
      job.new_record = settled.records[i]
      obey(job, has_run)
    elseif not (has_run and found and upstream.is_excused(settled, i, job, report)) then
      local finish = settled.state == 'cancelled' and found and use('requests').cancel or endings.finish
      finish(job, {
        cause = settled.state == 'cancelled' and use('requests').is_cancelled(job.origin) and 'cancel',
        state = settled.state, ttl = settled.ttl, outcome = settled.outcomes[i], record = settled.records[i],
        attempts = value_of(settled, 'attempts', i) or 1, payload = value_of(settled, 'payloads', i),
      })
    elseif not obey(job, true) then
      park({ job }, 'retrying')
      context.count('snoozed')
    end
  end
end

-- Calls `step` with each job that is to wait. A job whose step fails is dead.
local function each_waiting(settled, step, failure)
  for _, job in ipairs(read(settled)) do
    local is_done, reason = use('isolate').try(step, job)
    if not is_done then
      endings.finish(job, { state = 'dead', reason = failure .. reason })
    end
  end
end

-- Valid jobs with `after_batch`, read for the first time.
function set_aside.seal(settled)
  local batches = use('batches')
  each_waiting(settled, function(job)
    if obey(job, false) then
      return
    elseif batches.is_sealed(job.after_batch, job.origin) then
      return endings.finish(job, { state = 'cancelled', reason = 'its batch was already closed' })
    end
    batches.open(job.after_batch)
    park({ job }, 'held')
    batches.seal(job.after_batch, job.origin)
  end, 'it cannot wait for its batch: ')
end

-- Columns: records; suspensions (workflow.lua).
function set_aside.suspend(settled)
  each_waiting(settled, function(job)
    -- First, so that it counts as begun.
    use('workflow').prepare_suspension(job, settled.suspensions[job.i])
    if not obey(job, true) then
      park({ job }, 'suspended')
      use('suspension').resume_if_due(context.stream, job.origin)
    end
  end, 'it cannot be suspended: ')
end

-- Columns: holds.
function set_aside.hand_back(settled)
  for i, id in ipairs(settled.entries) do
    if value_of(settled, 'holds', i) then
      use('breaker').hold(settled.holds[i])
    end
    local job = value_of(settled, 'refunds', i) and use('queue').gates_keys and use('entry').read(id)
    use('returns').hand_back(id, value_of(settled, 'deliveries', i) or 1, upstream.has_run(settled, i, job))
  end
end

return set_aside

-- Settlements that need the job's fields: it ends without success, waits for later, or is handed back.
-- Each function takes the columns of settle.lua.

local context, entry, endings = use('context'), use('entry'), use('endings')
local call, PREFIX, limits = redis.call, context.prefix, use('state').limits

local setbacks = {}

local function release_keys(jobs)
  local names, origins = {}, {}
  for _, job in ipairs(jobs) do
    if job.key and not job.keeps_slot then
      names[#names + 1], origins[#origins + 1] = job.key, job.origin
    end
  end
  if names[1] and context.has_key('keys') then
    use('key_limit').release(names, origins)
  end
end

-- Each job has its `due` and its `new_record`. With `has_run`, they keep their place on an ordered queue.
local function schedule(jobs, has_run)
  local scheduled, retrying = {}, {}
  for i, job in ipairs(jobs) do
    scheduled[2 * i - 1], scheduled[2 * i] = job.due, job.origin
    if string.find(job.new_record, '"history":', 1, true) then
      retrying[#retrying + 1] = job.due
      retrying[#retrying + 1] = job.origin
    end
    if context.has_key('notes') then
      call('HDEL', PREFIX .. 'notes', 'progress:' .. job.origin,
        job.clears_checkpoint and 'checkpoint:' .. job.origin or '')
    end
  end
  call('ZADD', PREFIX .. 'scheduled', unpack(scheduled))
  if retrying[1] then
    call('ZADD', PREFIX .. 'retrying', unpack(retrying))
  end
  use('place').park(jobs)
  if not (has_run and limits.ordered) then
    release_keys(jobs)
  end
end

-- Calls a function of key_failures.lua for a job that has a key, and gives its result.
local function tell_key(job, what, ...)
  if job.key then
    local succeeded, result = use('isolate').try(use('key_failures')[what], job.key, ...)
    return succeeded and result
  end
end

-- Counts a failed attempt. One that an outage could explain has an excuse: the delay and record to use
-- instead, if a breaker finds the upstream down.
local function is_excused(settled, i, job, report)
  local excuse = settled.excuses and settled.excuses[i]
  job.clears_checkpoint = settled.clears_checkpoints and settled.clears_checkpoints[i]
  local has_failed = excuse or settled.cause == 'retry' or settled.state == 'dead'
  local is_down = has_failed and (limits.key_breaker or limits.disable_after_ms) and tell_key(job, 'failure', excuse)
  if is_down or excuse and use('breaker').failure() then
    job.due, job.new_record = context.now + excuse[1], excuse[2]
    report.excused = report.excused or {}
    table.insert(report.excused, job.entry)
    return true
  end
end

-- The queue's `hold` says whom back-pressure holds. Without that, the worker does.
local function throttle(settled, i, job)
  local handler = settled.handlers and settled.handlers[i]
  if limits.hold == 'key' or limits.hold ~= 'queue' and settled.cause == 'throttle_key' then
    tell_key(job, 'throttle', settled.times[i])
  elseif handler and limits.hold ~= 'queue' then
    use('breaker').throttle_handler(job, handler, settled.times[i])
  else
    use('breaker').throttle(job, settled.times[i])
  end
end

-- Does what a job's reason to wait means for other jobs. Gives false if it is not to wait after all.
local function act_on_cause(settled, i, job)
  local cause = settled.cause
  if cause == 'throttle' or cause == 'throttle_key' then
    throttle(settled, i, job)
  elseif cause == 'disable' then
    tell_key(job, 'disable', settled.reasons[i])
  elseif cause == 'defer' then
    job.keeps_slot = job.key and use('key_limit').runs_in_order(job.key)
  elseif cause == 'replace' then
    return use('replacing').replace(job, settled.max_waits and settled.max_waits[i])
  elseif cause == 'delay' and job.key and use('state').gates_keys then
    use('isolate').try(use('key_state').give_back, job.key)
  end
  return not (job.id ~= job.origin and context.has_key('notes') and use('replacing').supersede_if_replaced(job))
end

-- Columns: times, which are absolute for the causes 'delay', 'defer' and 'replace'; records; excuses; reasons;
-- max_waits; handlers; clears_checkpoints.
function setbacks.park(settled, report)
  local jobs, cause = use('owned').read(settled), settled.cause
  local waiting, counted = {}, { retried = 0, snoozed = 0 }
  local has_run = cause ~= 'delay' and cause ~= 'replace'
  for i = 1, #settled.entries do
    local job, time = jobs[i], settled.times[i]
    if not job then
      context.count('destroyed')
    elseif is_excused(settled, i, job, report) then
      counted.snoozed = counted.snoozed + 1
    else
      job.due, job.new_record = has_run and cause ~= 'defer' and context.now + time or time, settled.records[i]
      if cause == 'retry' then
        counted.retried = counted.retried + 1
      elseif has_run and cause ~= 'defer' then
        counted.snoozed = counted.snoozed + 1
      end
      job = act_on_cause(settled, i, job) and job or nil
    end
    if job and endings.is_cancelled(job) then
      endings.finish(job, endings.cancellation(job.new_record))
    elseif job and cause == 'replace' then
      -- At once, since the next one may replace it.
      schedule({ job })
    else
      waiting[#waiting + 1] = job
    end
  end
  if waiting[1] then
    schedule(waiting, has_run)
  end
  context.count('retried', counted.retried)
  context.count('snoozed', counted.snoozed)
end

-- Columns: outcomes, attempts, records, ids, excuses, payloads, clears_checkpoints.
function setbacks.finish(settled, report)
  for i, id in ipairs(settled.entries) do
    -- If the body was deleted from outside, the outcome is still worth keeping.
    local found = entry.read(id)
    local job = found or { entry = id, origin = id, fields = {}, id = settled.ids[i] }
    if not (found and is_excused(settled, i, job, report)) then
      endings.finish(job, {
        state = settled.state, ttl = settled.ttl, outcome = settled.outcomes[i],
        attempts = settled.attempts and settled.attempts[i] or 1, record = settled.records[i],
        payload = settled.payloads and settled.payloads[i],
        -- An invalid replacement leaves the id to the job that has it.
        is_superseded = job.replaces and (call('HGET', PREFIX .. 'ids', job.id) or job.origin) ~= job.origin,
      })
    elseif endings.is_cancelled(job) then
      endings.finish(job, endings.cancellation(job.new_record))
    else
      schedule({ job }, true)
      context.count('snoozed')
    end
  end
end

-- Calls `step` with each job that still exists and is not cancelled. A job whose step fails is dead.
local function set_aside(settled, step, failure)
  local jobs = use('owned').read(settled)
  for i = 1, #settled.entries do
    local job = jobs[i]
    if not job then
      context.count('destroyed')
    elseif endings.is_cancelled(job) then
      endings.finish(job, endings.cancellation(settled.records and settled.records[i]))
    else
      local is_done, reason = use('isolate').try(step, job, i)
      if not is_done then
        endings.finish(job, { state = 'dead', reason = failure .. reason })
      end
    end
  end
end

local function seal(job)
  local batches = use('batches')
  if batches.is_sealed(job.after_batch) then
    return endings.finish(job, { state = 'cancelled', reason = 'its batch was already closed' })
  end
  batches.open(job.after_batch)
  use('place').park({ job })
  job.entry = nil
  release_keys({ job })
  if job.expires_in then
    use('timers').watch_expiry(job.origin)
  end
  batches.seal(job.after_batch, job.origin)
end

-- Valid jobs with `after_batch`, read for the first time.
function setbacks.seal(settled)
  set_aside(settled, seal, 'it cannot wait for its batch: ')
end

local function suspend(job, how)
  use('suspension').suspend(job, how)
  job.entry = nil
  release_keys({ job })
  if context.has_key('notes') then
    call('HDEL', PREFIX .. 'notes', 'progress:' .. job.origin)
  end
  use('suspension').resume_if_due(context.stream, job.origin)
end

-- Columns: records; suspensions (suspension.lua).
function setbacks.suspend(settled)
  set_aside(settled, function(job, i)
    job.new_record = settled.records[i]
    suspend(job, settled.suspensions[i])
  end, 'it cannot be suspended: ')
end

function setbacks.hand_back(settled)
  for i, id in ipairs(settled.entries) do
    local job = context.has_key('cancels') and entry.read(id)
    if job and endings.is_cancelled(job) then
      endings.finish(job, endings.cancellation())
    else
      use('returns').hand_back(id, settled.deliveries and settled.deliveries[i] or 1)
    end
  end
end

return setbacks

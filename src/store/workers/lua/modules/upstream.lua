-- What the end of a run means for rates, breakers and holds. Only a real run counts. The column `unstarted`
-- (settle.lua) marks the jobs that no handler has had, and `refunds` those of them that rates were charged for.

local context, isolate, queue = use('context'), use('isolate'), use('queue')
local limits = queue.limits

local upstream = {}

local tracks_keys = limits.key_breaker or limits.disable_after_ms

-- Calls a function of key_failures.lua if there is a key, and gives its result.
local function tell_key(key, what, ...)
  if key then
    local succeeded, result = isolate.try(use('key_failures')[what], key, ...)
    return succeeded and result
  end
end

-- Gives whether the job with this index has run. If not, it gives back what the job was charged.
function upstream.has_run(settled, i, job)
  if settled.refunds and settled.refunds[i] then
    if limits.rate then
      use('rate').spend(-1)
    end
    if job and job.key and queue.gates_keys and not job.replaces then
      isolate.try(use('key_state').give_back, job.key, job.origin)
    end
  end
  return not (settled.unstarted and settled.unstarted[i])
end

function upstream.count_successes(settled)
  local keys, origins = settled.keys or {}, settled.origins or {}
  local has_any_run = not (settled.unstarted or settled.refunds or tracks_keys)
  for i, entry in ipairs(has_any_run and {} or settled.entries) do
    if upstream.has_run(settled, i, keys[i] and { key = keys[i], origin = origins[i] or entry }) then
      has_any_run = true
      tell_key(tracks_keys and keys[i], 'forget')
    end
  end
  if has_any_run and limits.breaker then
    use('breaker').success()
  end
end

-- Counts a run that may have failed. A failure that an outage could explain has an excuse: the delay and
-- record to use instead, if a breaker finds the upstream down. Gives true if the job now has those.
function upstream.is_excused(settled, i, job, report)
  local excuse = settled.excuses and settled.excuses[i]
  local has_failed = excuse or settled.cause == 'retry' or settled.state == 'dead'
  local is_down = has_failed and tracks_keys and tell_key(job.key, 'failure', excuse)
  if is_down or excuse and use('breaker').failure() then
    job.due, job.new_record = context.now + excuse[1], excuse[2]
    report.excused = report.excused or {}
    table.insert(report.excused, job.entry)
    return true
  end
end

-- Does what a job's reason to wait means for other jobs. The queue's `hold` says whom back-pressure holds,
-- and without that the worker does.
function upstream.act_on_cause(settled, i, job)
  local cause, handler = settled.cause, settled.handlers and settled.handlers[i]
  if cause == 'disable' then
    tell_key(job.key, 'disable', settled.reasons[i])
  elseif cause ~= 'throttle' and cause ~= 'throttle_key' then
    return
  elseif limits.hold == 'key' or limits.hold ~= 'queue' and cause == 'throttle_key' then
    tell_key(job.key, 'throttle', settled.times[i])
  elseif handler and limits.hold ~= 'queue' then
    use('breaker').throttle_handler(job, handler, settled.times[i])
  else
    use('breaker').throttle(job, settled.times[i])
  end
end

return upstream

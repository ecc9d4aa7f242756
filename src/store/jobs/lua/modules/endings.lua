-- Ending one job that has been read (entry.lua), mostly without a worker's say.

local context, record = use('context'), use('record')

local endings = {}

-- `how` has the state, and may have: outcome, or else reason; attempts; record; ttl; boundary, as in
-- finish.lua, or false to leave the id alone; is_superseded, if the id and its result are a later job's;
-- payload, for on_dead.lua.
function endings.finish(job, how)
  local attempts = how.attempts or record.attempts(how.record or job.record)
  local outcome = how.outcome or use('outcome').of(job, how.state, attempts, how.reason)
  local ttl = how.ttl or use('retention').result_ttl
  if how.state == 'dead' then
    use('dead').bury(job, outcome, how.record or job.record or record.EMPTY)
  end
  if how.is_superseded and job.reply_to then
    use('replies').send(job.reply_to, job.id, outcome, ttl)
  end
  local function column(value)
    return value and { value } or nil
  end
  use('finish').all({
    state = how.state,
    ttl = ttl,
    boundary = how.boundary,
    entries = column(job.entry),
    origins = column(job.entry ~= job.origin and job.origin),
    outcomes = column(not how.is_superseded and outcome),
    ids = column(job.id ~= job.origin and job.id),
    attempts = { attempts },
    records = column(how.record or job.record),
    described = job,
    keys = column(job.key),
    reply_tos = column(job.reply_to),
    batches = column(job.batch),
    after_batches = column(job.after_batch),
    parents = column(not how.is_superseded and job.parent),
  })
  if how.state == 'dead' and use('state').limits.on_dead then
    use('isolate').or_warn(job.id, 'add the job for on_dead', use('on_dead').notify, job, outcome, how.payload)
  end
end

-- `cancels` holds the running jobs that an operator has cancelled: origin -> entry.
function endings.is_cancelled(job)
  return context.has_key('cancels') and redis.call('HEXISTS', context.prefix .. 'cancels', job.origin) == 1
end

function endings.cancellation(new_record)
  return { state = 'cancelled', reason = 'cancelled by an operator', record = new_record }
end

return endings

-- Ending one job that has been read (entry.lua), mostly without a worker's say.

local record = use('record')

local endings = {}

local function column(value)
  return value and { value } or nil
end

-- `how` has the state, and may have: outcome, or else reason; attempts; record; ttl; payload, for on_dead.lua.
function endings.finish(job, how)
  local json = how.record or job.record
  local past = record.read(json)
  local attempts = how.attempts or past.attempts
  local outcome = how.outcome or use('outcome').of(job, how.state, attempts, how.reason)
  if how.state == 'dead' then
    use('dead').bury(job, outcome, json or record.EMPTY)
  end
  local has_outcome = how.state ~= 'superseded'
  use('finish').all({
    state = how.state,
    ttl = how.ttl or use('retention').result_ttl,
    entries = column(job.entry),
    origins = { job.origin },
    outcomes = column(has_outcome and outcome),
    ids = column(has_outcome and job.id ~= job.origin and job.id),
    attempts = { attempts },
    records = column(past.history and json),
    described = job,
    keys = column(job.key),
    reply_tos = column(job.reply_to),
    batches = column(job.batch),
    after_batches = column(job.after_batch),
    parents = column(has_outcome and job.parent),
  })
  if how.state == 'dead' and use('queue').limits.on_dead then
    use('isolate').or_warn(job.id, 'add the job for on_dead', use('on_dead').notify, job, outcome, how.payload)
  end
end

-- For a job whose expires_in has passed. One that has failed is kept, like any other that cannot succeed.
function endings.expire(job, payload)
  local json = job.new_record or job.record
  local how = { state = 'expired', reason = 'expires_in ends before the job can start', record = json }
  if record.has_failed(json) then
    local history = record.read(json).history or {}
    how.state, how.payload = 'dead', payload
    how.reason = 'expires_in ends before the next attempt; the last one: ' .. ((history[#history] or {}).error or '')
  elseif use('entry').field(job, 'ackline.resumed') then
    how.reason = 'expires_in ends before the workflow can go on'
  end
  endings.finish(job, how)
end

return endings

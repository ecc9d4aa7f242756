-- Ending a job.

local FULL_MEMORY_TTL = 60000

-- A job's progress and checkpoint, in the hash `notes`.
local function clear_notes(origin, keep_checkpoint)
  if in_use('notes') then
    call('HDEL', key('notes'), 'progress:' .. origin)
    if not keep_checkpoint then
      call('HDEL', key('notes'), 'checkpoint:' .. origin)
    end
  end
end

-- Records an outcome and tells those who wait for it.
local function publish(id, origin, state, outcome, ttl)
  -- Results can outweigh the jobs that they replace, and a full Redis has to drain.
  if input.memory_full and ttl > FULL_MEMORY_TTL then
    ttl = FULL_MEMORY_TTL
    count('results_shortened')
  end
  if ttl > 0 then
    store_result(id, outcome, ttl)
  end
  tell_waiters(id, outcome, ttl)
  clear_notes(origin)
  if in_use('cancels') then
    call('HDEL', key('cancels'), origin)
  end
  count(state)
  return ttl
end

local function finish(job, state, outcome, ttl, record)
  if state == 'dead' then
    bury(job, outcome, record)
  end
  local kept_for = publish(job.id, job.origin, state, outcome, ttl)
  if job.reply_to then
    reply(job.reply_to, job.id, outcome, kept_for)
  end
  if job.named then
    release_id(job, state, outcome)
  end
  if job.after_batch then
    unseal_batch(job)
  end
  if job.batch then
    leave_batch(job.batch, job.origin, state)
  end
  vacate(job)
end

-- `cancels` holds the running jobs that an operator has cancelled: origin -> entry.
local function is_cancelled(job)
  return in_use('cancels') and call('HEXISTS', key('cancels'), job.origin) == 1
end

local function finish_cancelled(job, record, reason)
  local attempts = attempts_spent(record or job.record)
  local outcome = bare_outcome(job.id, 'cancelled', attempts, reason or 'cancelled by an operator')
  finish(job, 'cancelled', outcome, input.keep.result_ttl)
end

-- Ending the jobs whose expires_in passes while they wait. Only the caller can read a duration or turn a
-- payload into JSON, so that can take two calls: one asks about a job, and the next has the answer.

local context, find, record, timers = use('context'), use('find'), use('record'), use('timers')

-- `questions` has {origin, began, its expires_in, its fields if its payload is wanted} for each, where
-- began is the time from which expires_in counts.
local expiry = { questions = {} }

-- Until then a question is left to the process that asked it, and a running job to its worker.
local PATIENCE = 2000
local MAX_REPORTED_BYTES = 524288

local function began(job)
  local replayed_at = record.read(job.record).replayed_at
  return replayed_at and string.format('%d', replayed_at) or string.match(job.origin, '^%d+')
end

local function ask(job, timer, fields)
  timers.set(timer .. job.origin, context.now + PATIENCE)
  table.insert(expiry.questions, { job.origin, began(job), string.sub(job.expires_in or '', 1, 256), fields or false })
end

function expiry.ask_about(origin)
  local job = find.unfinished(origin)
  if job and job.expires_in and not job.stored.is_cancelled then
    ask(job, 'expire:')
  end
end

-- `answer` is missing unless the caller has been asked for the payload.
function expiry.reach_deadline(origin, answer)
  local is_admitted = use('admission').catch_up(origin)
  local job = find.unfinished(origin)
  if not job or job.stored.is_cancelled then
    return
  elseif not is_admitted or use('group').is_running(job.entry) then
    timers.set('deadline:' .. origin, context.now + (is_admitted and PATIENCE or 0))
  elseif not answer and use('queue').limits.on_dead and record.has_failed(job.record)
    and use('tables').total_length(job.fields) <= MAX_REPORTED_BYTES then
    ask(job, 'deadline:', job.fields)
  else
    use('endings').expire(job, answer and answer.payload)
  end
end

-- `answer` has origin and began, and either the deadline or, if it could be had, the payload.
function expiry.take_answer(answer)
  local job = find.unfinished(answer.origin)
  -- It may have died and been retried since.
  if not job or began(job) ~= answer.began then
    return
  elseif not answer.deadline then
    return expiry.reach_deadline(job.origin, answer)
  end
  redis.call('ZREM', timers.KEY, 'expire:' .. job.origin)
  use('stored').keep(job.origin)
  timers.set('deadline:' .. job.origin, answer.deadline + 1)
end

return expiry

-- Acts on the timers that are due (modules/timers.lua). Only the caller can read a duration, so a job's
-- expiry takes two calls: one asks about it, and the next has the answer.
--
-- Inputs  answers, each {origin, began, when the job expires}
-- Reply   {ms until there is more to do or -1; questions {origin, began, its expires_in}...; 1 if the
--         outbox has to be relayed}, where began is the time from which the job's expires_in counts

local context, place, timers = use('context'), use('place'), use('timers')
local call, TIMERS, NOW = redis.call, context.prefix .. 'timers', context.now

-- Until then a question is left to the process that asked it.
local ANSWER_WAIT = 2000
-- The same for the outbox.
local RELAY_WAIT = 1000

local function began(job)
  return use('record').replayed_at(job.record) or string.match(job.origin, '^%d+')
end

-- The job, if it is waiting and can expire. One that runs gets a new timer if it comes to wait again.
local function waiting_job(origin)
  local row = use('group').row(place.entry_of(origin))
  local job = (not row or use('group').is_waiting_room(row[2])) and place.locate(origin)
  return job and job.expires_in and job
end

for _, answer in ipairs(context.input.answers) do
  local origin, expires_at = answer[1], answer[3]
  local position = expires_at < NOW and use('admission').position()
  local job = position and waiting_job(origin)
  -- An earlier entry that is unread may have its id, and must not be taken for its duplicate.
  local is_undecided = job and job.id ~= job.origin and not job.record and use('entry_id').before(position, job.entry)
  if job and not is_undecided and began(job) == answer[2] then
    local has_started = use('entry').field(job, 'ackline.resumed')
    local reason = 'expires_in ends before the ' .. (has_started and 'workflow can go on' or 'job can start')
    use('withdraw').finish(job, position, { state = 'expired', reason = reason })
  elseif not position and call('ZSCORE', TIMERS, 'expire:' .. origin) then
    timers.set('expire:' .. origin, expires_at + 1)
  end
end

local questions, has_parcels, scans_left = {}, false, 4
context.bytes = 0
for _, name in ipairs(call('ZRANGE', TIMERS, '-inf', NOW, 'BYSCORE', 'LIMIT', 0, 200)) do
  local kind, subject = string.match(name, '^(%a+):(.*)$')
  if context.bytes > context.max_bytes then
    break
  elseif kind == 'refill' then
    call('ZREM', TIMERS, name)
    use('isolate').try(use('key_limit').refill, subject)
  elseif kind == 'expire' then
    call('ZREM', TIMERS, name)
    local job = waiting_job(subject)
    if job then
      timers.set('expire:' .. job.origin, NOW + ANSWER_WAIT)
      questions[#questions + 1] = { job.origin, began(job), string.sub(job.expires_in, 1, 256) }
    end
  elseif kind == 'resume' then
    call('ZREM', TIMERS, name)
    use('suspension').resume_timed()
  elseif kind == 'inquire' then
    call('ZREM', TIMERS, name)
    use('inquiries').ask_due()
  elseif kind == 'erase' then
    scans_left = scans_left - 1
    if scans_left >= 0 then
      call('ZREM', TIMERS, name)
      use('isolate').try(use('workflow').erase, subject)
    end
  elseif kind == 'relay' then
    has_parcels = call('XLEN', context.prefix .. 'outbox') > 0
    if has_parcels then
      timers.set(name, NOW + RELAY_WAIT)
    else
      call('ZREM', TIMERS, name)
    end
  else
    -- A later version's, for its own processes to find.
    timers.set(name, NOW + ANSWER_WAIT)
  end
end

local next_due = call('ZRANGE', TIMERS, 0, 0, 'WITHSCORES')[2]
return { questions[1] and 0 or next_due and math.max(next_due - NOW, 0) or -1, questions,
  has_parcels and 1 or 0 }

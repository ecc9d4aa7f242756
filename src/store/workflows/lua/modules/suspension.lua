-- Suspended jobs. They are parked, and the sorted set `suspended` has each by the time at which it
-- resumes in any case. The field `waits` of its journal lists what else it resumes for, on a line each:
--
--   ended:GROUP     all of a group's children have ended
--   settled:GROUP   the same, and retrying a dead one could not make the group succeed
--   signal:NAME     the journal has this field
--
-- It also resumes if such a group has lost a child (inquiries.lua).
--
-- A job is resumed by whichever script first finds that due, and that takes it out of the set.

local context, journal = use('context'), use('journal')
local call = redis.call

local suspension = {}

-- An earlier release refuses a job that has this field.
local MARK = 'ackline.resumed'
local NEVER = '99999999999999'

local function resume(stream, origin)
  local packed = call('HGET', stream .. ':parked', origin)
  if packed then
    context.bytes = context.bytes + #packed
    call('HSET', stream .. ':moved', origin, call('XADD', stream, '*', unpack(cmsgpack.unpack(packed))))
    call('HDEL', stream .. ':parked', origin)
  end
  call('ZREM', stream .. ':suspended', origin)
end

local function has_come(stream, origin, wait)
  local kind, group = string.match(wait, '^(%a+):(.*)$')
  if kind == 'signal' then
    return call('HEXISTS', journal.key(stream, origin), wait) == 1
  end
  local tally = journal.tally(stream, origin, group)
  return tally.added < tally.size or tally.ended == tally.size
    and (kind == 'ended' or tally.dead == 0 or tally.failed > tally.dead)
end

function suspension.resume_if_due(stream, origin)
  if not call('ZSCORE', stream .. ':suspended', origin) then
    return
  end
  local fields = call('HMGET', journal.key(stream, origin), 'waits', 'overflow')
  local is_due = fields[2]
  for wait in string.gmatch(fields[1] or '', '[^\n]+') do
    is_due = is_due or has_come(stream, origin, wait)
  end
  if is_due then
    resume(stream, origin)
  end
end

-- Resumes some of the jobs whose time has come, and sets the timer for the next.
function suspension.resume_timed()
  local key = context.prefix .. 'suspended'
  for _, origin in ipairs(call('ZRANGE', key, '-inf', context.now, 'BYSCORE', 'LIMIT', 0, 200)) do
    if context.bytes > context.max_bytes then
      break
    end
    resume(context.stream, origin)
  end
  local next_due = call('ZRANGE', key, '-inf', '(' .. NEVER, 'BYSCORE', 'LIMIT', 0, 1, 'WITHSCORES')[2]
  if next_due then
    use('timers').set('resume:', next_due)
  end
end

-- `job` is running, and has its `new_record`. `how` has: writes (workflow.lua); waits; wake_at; mark.
function suspension.suspend(job, how)
  use('workflow').write(job.origin, how.writes)
  call('HSET', journal.key(context.stream, job.origin), 'waits', table.concat(how.waits, '\n'))
  if not use('entry').field(job, MARK) then
    table.insert(job.fields, MARK)
    table.insert(job.fields, how.mark)
  end
  call('ZADD', context.prefix .. 'suspended', how.wake_at or NEVER, job.origin)
  if how.wake_at then
    use('timers').bring_forward('resume:', how.wake_at)
  end
  if job.expires_in then
    use('timers').watch_expiry(job.origin)
  end
  use('place').park({ job })
end

return suspension

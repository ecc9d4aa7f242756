-- Suspended jobs. They are parked, and the sorted set `in:suspended` has each by the time at which it
-- resumes in any case. The field `waits` of its journal lists what else it resumes for, on a line each:
--
--   ended:GROUP     all of a group's children have ended
--   settled:GROUP   the same, and retrying a dead one could not make the group succeed
--   signal:NAME     the job's inbox has such a signal
--
-- It also resumes if such a group has lost a child (child_checks.lua).
--
-- A job is resumed by whichever script first finds that due, and that takes it out of the set.

local context, journal = use('context'), use('journal')
local call = redis.call

local suspension = {}

-- This field tells a worker that the job has a journal to read.
local MARK = 'ackline.resumed'

local function has_come(stream, origin, wait)
  local kind, group = string.match(wait, '^(%a+):(.*)$')
  if kind == 'signal' then
    return use('inbox').has(stream, origin, string.match(group, '^[^\t]*'))
  end
  local tally = journal.tally(stream, origin, group)
  return tally.added < tally.size or tally.ended == tally.size
    and (kind == 'ended' or tally.dead == 0 or tally.failed > tally.dead)
end

function suspension.resume_if_due(stream, origin)
  if not call('ZSCORE', stream .. ':in:suspended', origin) then
    return
  end
  local fields = call('HMGET', journal.key(stream, origin), 'waits', 'overflow')
  local is_due = fields[2]
  for wait in string.gmatch(fields[1] or '', '[^\n]+') do
    is_due = is_due or has_come(stream, origin, wait)
  end
  local job = is_due and use('find').body(origin, stream)
  if job then
    use('transition')({ job }, 'queued', stream)
  end
end

-- `new_fields` has names and values. One that is empty only removes the old field.
local function replace_fields(job, new_fields)
  local fields, is_new, first = {}, {}, use('entry').first_given(job)
  for i = 1, #new_fields, 2 do
    is_new[string.lower(new_fields[i])] = true
  end
  for i = 1, #job.fields, 2 do
    if i < first or not is_new[string.lower(job.fields[i])] then
      fields[#fields + 1], fields[#fields + 2] = job.fields[i], job.fields[i + 1]
    end
  end
  for i = 1, #new_fields, 2 do
    if new_fields[i + 1] ~= '' then
      fields[#fields + 1], fields[#fields + 2] = new_fields[i], new_fields[i + 1]
    end
  end
  job.fields, job.clears_checkpoint = fields, true
end

-- For a running job that is about to be suspended. `how` has: writes (workflow.lua); waits; wake_at; mark; and,
-- if it continues as new, the first and the last argument of its new fields.
function suspension.prepare(job, how)
  local is_cancelled = context.has_key('requests') and use('requests').is_cancelled(job.origin)
  use('workflow').write(job.origin, how.writes, not is_cancelled)
  if how.new_fields then
    replace_fields(job, { unpack(ARGV, unpack(how.new_fields)) })
  end
  call('HSET', journal.key(context.stream, job.origin), 'waits', table.concat(how.waits, '\n'))
  if not use('entry').field(job, MARK) then
    table.insert(job.fields, MARK)
    table.insert(job.fields, how.mark)
  end
  job.due, job.stored = how.wake_at or use('timers').NEVER, use('stored').get(job.origin)
end

return suspension

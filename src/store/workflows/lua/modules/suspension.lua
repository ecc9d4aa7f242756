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

local journal = use('journal')
local call = redis.call

local suspension = {}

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

return suspension

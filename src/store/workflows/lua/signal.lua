-- Puts a signal in a job's journal, and resumes the job if it waits for that.
--
-- Inputs  id, of that job; name; from, the signal's own origin, which makes a repeat harmless
-- Args    its payload
-- Reply   'delivered', 'ended', 'unknown', 'full' if the journal has no room, or BEHIND

local context = use('context')
local input = context.input

if not use('admission').catch_up_with(input.id) then
  return use('admission').BEHIND
end
local origin = use('names').origin(input.id, nil, use('ids').oldest)
if not (origin and use('find').is_unfinished(origin)) then
  -- A dead job may be retried.
  local outcome, dead = use('ids').last_outcome(input.id), use('dead').find(input.id)
  origin = dead and (not outcome or use('dead').has_outcome(dead, outcome)) and dead[2][4]
  if not origin then
    return outcome and 'ended' or 'unknown'
  end
end
if not use('signals').add(origin, input.name, ARGV[2], input.from) then
  return 'full'
end
use('suspension').resume_if_due(context.stream, origin)
return 'delivered'

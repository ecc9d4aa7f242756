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
local first = (use('stored').get(input.from) or {}).addressee or use('signals').addressee(input.id)
if not first then
  return 'unknown'
end
-- It may have been replaced since, and a dead job may be retried.
local origin = use('names').origin(input.id, first)
if not use('find').state(origin) or (use('stored').get(origin) or {}).is_overtaken then
  return 'ended'
end
if not use('signals').add(origin, input.name, ARGV[2], input.from) then
  return 'full'
end
use('suspension').resume_if_due(context.stream, origin)
return 'delivered'

-- Writes a running job's progress or checkpoint, if the worker still holds the job.
--
-- Inputs  consumer, entry, deliveries, origin, field
-- Args    the value; none deletes it
-- Reply   'saved' or 'lost'

local context = use('context')
local input, NOTES = context.input, context.prefix .. 'notes'

if use('fence').lost(input.consumer, { input.entry }, { input.deliveries }) then
  return 'lost'
end
if ARGV[2] then
  use('stored').keep(input.origin)
  redis.call('HSET', NOTES, input.field, ARGV[2])
else
  redis.call('HDEL', NOTES, input.field)
end
return 'saved'

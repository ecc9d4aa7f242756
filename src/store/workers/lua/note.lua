-- Writes a running job's progress, checkpoint or start, if the worker still holds the job.
--
-- Inputs  consumer, entry, deliveries, origin, field
-- Args    the value; none deletes it
-- Reply   'saved', 'lost', or 'taken' if another run has noted its start

local context = use('context')
local input, NOTES = context.input, context.prefix .. 'notes'

if use('fence').lost(input.consumer, { input.entry }, { input.deliveries }) then
  return 'lost'
end
local started = ARGV[2] and string.find(input.field, '^started:') and redis.call('HGET', NOTES, input.field)
if started and started ~= ARGV[2] then
  return 'taken'
elseif ARGV[2] then
  use('stored').keep(input.origin)
  redis.call('HSET', NOTES, input.field, ARGV[2])
else
  redis.call('HDEL', NOTES, input.field)
end
return 'saved'

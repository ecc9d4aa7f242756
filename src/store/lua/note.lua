-- Writes a running job's progress or checkpoint, if the worker still holds the job.
--
-- Inputs  consumer, entry, deliveries, field
-- Args    the value; none deletes it
-- Reply   'saved' or 'lost'

if not fence_of(input.consumer, input.entry, input.entry, 1)(input.entry, input.deliveries) then
  return 'lost'
end
if has_args() then
  call('HSET', key('notes'), input.field, next_arg())
else
  call('HDEL', key('notes'), input.field)
end
return 'saved'

-- Adds to a running job's journal, if the worker still holds the job.
--
-- Inputs  consumer, entry, deliveries, origin; writes (modules/workflow.lua)
-- Args    the fields of its children
-- Reply   1 if it did

local input = use('context').input

if use('fence').lost(input.consumer, { input.entry }, { input.deliveries }) then
  return 0
end
use('workflow').write(input.origin, input.writes)
return 1

-- Changes the priority of an unfinished job. It holds for the job's later attempts too.
--
-- Inputs  id, priority
-- Reply   1 if there was such a job, or BEHIND

local input, find, order = use('context').input, use('find'), use('order')

if not use('admission').catch_up_with(input.id) then
  return use('admission').BEHIND
end
local origin = use('names').origin(input.id, nil, use('ids').newest)
local job = origin and find.unfinished(origin)
if not job then
  return 0
end
order.start_sorting()
job.stored.priority = input.priority
use('stored').keep(origin, 'priority', input.priority)
if job.entry and order.rank(job.entry) then
  order.add({ job })
elseif job.key and job.stored.state == 'held' then
  use('key_line').move(job)
  use('stored').keep(origin, 'line_priority', job.stored.line_priority or 0)
  use('key_limit').hurry_those_ahead(job)
end
return 1

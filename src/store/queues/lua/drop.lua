-- Deletes some of the keys of a queue that has no unfinished job. The first call deletes the stream.
--
-- Inputs  is_first
-- Args    the keys
-- Reply   nil, or what stands in the way: 'workers', 'outgoing' or 'jobs'

local context = use('context')
local call, PREFIX = redis.call, context.prefix

if use('roster').count_alive() > 0 then
  return 'workers'
elseif call('XLEN', PREFIX .. 'outgoing') > 0 then
  return 'outgoing'
elseif call('XLEN', context.stream) + call('HLEN', PREFIX .. 'bodies') > 0 then
  return 'jobs'
end
if context.input.is_first then
  -- Its schedules go with it, before one can add a job.
  call('UNLINK', context.stream, PREFIX .. 'schedules:next')
  use('tombstone').set()
elseif call('EXISTS', context.stream) == 1 then
  return 'jobs'
else
  call('UNLINK', unpack(ARGV, 2))
end

-- Makes a scheduled or retrying job due now.
--
-- Inputs  id
-- Reply   1 if there was such a job

local context, place = use('context'), use('place')

local job = place.find(context.input.id)
if not job or job.entry or not redis.call('ZSCORE', context.prefix .. 'scheduled', job.origin) then
  return 0
end
place.add_again(job)
place.unpark({ job.origin })
return 1

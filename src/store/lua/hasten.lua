-- Makes a scheduled or retrying job due now.
--
-- Inputs  id
-- Reply   1 if there was such a job

local job = find(input.id)
if not job or job.entry or not call('ZSCORE', key('scheduled'), job.origin) then
  return 0
end
add_again(job.origin, job.fields)
vacate(job)
return 1

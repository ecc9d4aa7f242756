-- Does what has been asked of a job (requests.lua), when it is about to leave its worker and wait. Gives true
-- if the job has ended instead, or is to clean up.

local context = use('context')

return function(job, was_started)
  local request = context.has_key('requests') and redis.call('HGET', use('requests').KEY, job.origin)
  request = request and string.match(request, '^%a+')
  if request == 'cancel' or request == 'unstarted' and not was_started then
    use('requests').cancel(job, use('requests').cancellation(job))
    return true
  elseif request then
    redis.call('HDEL', use('requests').KEY, job.origin)
  end
  return request == 'replace' and use('replacing').give_way(job)
end

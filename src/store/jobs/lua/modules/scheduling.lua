-- Sets a delayed job aside before a worker has seen it. One that has more to it than a time is left to a worker.

local context = use('context')

return function(origin, delay, run_at)
  local due = math.max(use('entry_id').time(origin) + delay, run_at)
  local job = due > context.now and use('find').unfinished(origin)
  if job and job.entry == origin and not use('group').row(origin) and not (job.key or job.batch or job.after_batch
    or job.expires_in or job.addressee or job.debounce or job.replace) then
    job.due, job.new_record = due, '{"attempts":0,"delayed":true}'
    use('transition')({ job }, 'scheduled')
    use('wake').watcher()
  end
end

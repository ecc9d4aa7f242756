-- How many unfinished jobs a queue has in each state.

local context = use('context')

local counts = {}

function counts.by_state()
  -- The group's `lag` is of no use: it turns nil once delivered entries have been deleted.
  local jobs = { running = use('group').running(context.stream) }
  jobs.waiting = math.max(redis.call('XLEN', context.stream) - jobs.running, 0)
  for _, state in ipairs({ 'held', 'scheduled', 'retrying', 'suspended' }) do
    jobs[state] = redis.call('ZCARD', context.prefix .. 'in:' .. state)
  end
  return jobs
end

return counts

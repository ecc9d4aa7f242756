-- The sorted set `timers` holds what has to be looked at later, by when (jobs/lua/timers.lua):
--
--   promote:          the first parked job that has a time
--   expire:ORIGIN     a job whose expires_in has yet to be worked out
--   deadline:ORIGIN   the end of that
--   resume:TIME       the jobs of a type that has been paused (queue.lua)
--   refill:KEY        a key with held jobs that may start then, or more of them than one call could let through
--   children:ORIGIN, check:ORIGIN   a workflow that is to check on its children, and its turn to do so
--   erase:ORIGIN      a finished workflow with more in its journal than one call could go through
--   stop:ORIGIN       the same for the children of a workflow that is to clean up
--   tell:RANGE        a finished job with more waiters than one call could tell
--   waiter:MEMBER     a wait for an id that is unknown
--   relay:            a message for another queue

local context = use('context')

local timers = { KEY = context.prefix .. 'timers', NEVER = 99999999999999 }

-- Most jobs have ended by then, and their timer costs nothing more.
local FIRST_LOOK = 500

function timers.set(name, time)
  redis.call('ZADD', timers.KEY, time, name)
  context.exists.timers = true
end

-- Leaves a timer alone that is due earlier.
function timers.bring_forward(name, time)
  redis.call('ZADD', timers.KEY, 'LT', time, name)
  context.timer_at = math.min(context.timer_at or math.huge, time)
  context.exists.timers = true
end

function timers.watch_expiry(job)
  if job.expires_in then
    timers.set('expire:' .. job.origin, context.now + FIRST_LOOK)
  end
end

return timers

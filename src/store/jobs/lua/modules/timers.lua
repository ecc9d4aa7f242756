-- The sorted set `timers` holds what has to be looked at later, by when (timers.lua):
--   expire:ORIGIN   a job that waits, and may pass its expires_in meanwhile
--   refill:KEY      a key with held jobs that may start then, or more of them than one call could let through
--   resume:         the first of the suspended jobs that has a time
--   erase:ORIGIN    a finished workflow with more in its journal than one call could delete
--   inquire:        the first of the workflows that ask after their children
--   relay:          a parcel in the outbox

local context = use('context')

local timers = {}

-- Most jobs have started by then, and their timer costs nothing more.
local FIRST_LOOK = 500

function timers.set(name, time)
  redis.call('ZADD', context.prefix .. 'timers', time, name)
  context.exists.timers = true
end

-- Leaves a timer alone that is due earlier.
function timers.bring_forward(name, time)
  redis.call('ZADD', context.prefix .. 'timers', 'LT', time, name)
  context.timer_at = math.min(context.timer_at or math.huge, time)
  context.exists.timers = true
end

function timers.watch_expiry(origin)
  timers.set('expire:' .. origin, context.now + FIRST_LOOK)
end

return timers

-- Holding a queue for its upstream's sake: when it says that it is busy, and when it is down.
--
-- The breaker is the fields `failures` (in a row, over all workers) and `open_until` of `runtime`.

local context, queue = use('context'), use('queue')
local call, RUNTIME, settings = redis.call, context.runtime, queue.limits.breaker

local stored = settings and call('HMGET', RUNTIME, 'failures', 'open_until') or {}
local failures, open_until = tonumber(stored[1]) or 0, tonumber(stored[2]) or 0

local breaker = {}

-- Longer than this, one job's Retry-After should not keep the others from finding out.
local MAX_HOLD = 300000

-- A job that is turned away again and again may be the only one that is. It speaks for the queue only
-- if the job before it was turned away too, and none has succeeded in between.
local function speaks_for_queue(job)
  local successes = tonumber(call('HGET', context.prefix .. 'stats', 'succeeded')) or 0
  local last = call('HMGET', RUNTIME, 'throttled_job', 'throttled_after')
  call('HSET', RUNTIME, 'throttled_job', job.origin, 'throttled_after', successes)
  return not use('record').read(job.record).throttled or (last[1] ~= job.origin and tonumber(last[2]) == successes)
end

function breaker.hold(delay)
  queue.hold_until = math.max(queue.hold_until, context.now + math.min(delay, MAX_HOLD))
  queue.is_restricted = true
  call('HSET', RUNTIME, 'hold_until', queue.hold_until)
  use('autoscaling').note_pause(queue.is_paused, queue.hold_until)
end

function breaker.throttle(job, delay)
  if speaks_for_queue(job) then
    context.count('throttled')
    breaker.hold(delay)
  end
end

-- Workers set the handler's jobs aside as they come to them, so the queue's other jobs go on.
function breaker.throttle_handler(job, handler, delay)
  if speaks_for_queue(job) then
    context.count('throttled')
    local handlers = queue.throttled_handlers or {}
    handlers[handler] = math.max(handlers[handler] or 0, context.now + math.min(delay, MAX_HOLD))
    queue.throttled_handlers = handlers
    call('HSET', RUNTIME, 'throttled_handlers', cmsgpack.pack(handlers))
  end
end

-- If the breaker is open, the time before which it lets nothing start.
function breaker.open_until()
  return settings and failures >= settings.failures and open_until
end

-- Counts a failed attempt. Gives true if the upstream is taken to be down, so that it is to blame.
function breaker.failure()
  if not settings then
    return false
  end
  failures = failures + 1
  if breaker.open_until() and open_until <= context.now then
    open_until = context.now + settings.cooldown_ms
    context.count('breaker_opened')
  end
  call('HSET', RUNTIME, 'failures', failures, 'open_until', open_until)
  return breaker.open_until() and true
end

function breaker.success()
  if failures > 0 then
    if breaker.open_until() then
      use('wake').watcher()
    end
    failures, open_until = 0, 0
    call('HDEL', RUNTIME, 'failures', 'open_until')
  end
end

return breaker

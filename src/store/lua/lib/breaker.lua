-- Holding a queue for its upstream's sake: when it says that it is busy, and when it is down.
--
-- The breaker is the fields `failures` (in a row, over all workers) and `open_until` of `state`.

-- Longer than this, one job's Retry-After should not keep the others from finding out.
local MAX_HOLD = 300000

-- A job that is turned away again and again may be the only one that is. It speaks for the queue only
-- if the job before it was turned away too, and none has succeeded in between.
local function speaks_for_queue(job)
  local successes = (tonumber(call('HGET', key('stats'), 'succeeded')) or 0) + (counts.succeeded or 0)
  local last = call('HMGET', key('state'), 'throttled_job', 'throttled_after')
  call('HSET', key('state'), 'throttled_job', job.origin, 'throttled_after', successes)
  return not string.find(job.record or '', '"throttled":true', 1, true)
    or (last[1] ~= job.origin and tonumber(last[2]) == successes)
end

local function hold_for(delay)
  local hold_until = NOW + math.min(delay, MAX_HOLD)
  if hold_until > flow().hold_until then
    flow().hold_until = hold_until
    call('HSET', key('state'), 'hold_until', hold_until)
  end
end

local breaker_read

local function breaker()
  if not breaker_read then
    local state = call('HMGET', key('state'), 'failures', 'open_until')
    breaker_read = { failures = tonumber(state[1]) or 0, open_until = tonumber(state[2]) or 0 }
  end
  return breaker_read
end

local function is_tripped()
  return flow().breaker and breaker().failures >= flow().breaker.failures
end

-- Counts a failed attempt. Gives true if the upstream is taken to be down, so that it is to blame.
local function breaker_failure()
  if not flow().breaker then
    return false
  end
  local state = breaker()
  state.failures = state.failures + 1
  if is_tripped() and state.open_until <= NOW then
    state.open_until = NOW + flow().breaker.cooldown_ms
    count('breaker_opened')
  end
  call('HSET', key('state'), 'failures', state.failures, 'open_until', state.open_until)
  return is_tripped()
end

local function breaker_success()
  if flow().breaker and breaker().failures > 0 then
    if is_tripped() then
      ring()
    end
    breaker_read = { failures = 0, open_until = 0 }
    call('HDEL', key('state'), 'failures', 'open_until')
  end
end

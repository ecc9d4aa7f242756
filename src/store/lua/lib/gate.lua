-- How many jobs may start now. Running jobs are counted in the pending lists, so no slot can leak.

local UNTIL_WOKEN = -1
-- A worker that a limit turns away asks again with every heartbeat, so an older mark is a dead one's.
local STARVED_TTL = 3000
-- How long a slot is left to another queue's worker.
local YIELD = 20
local NOW_US = clock[1] * 1000000 + clock[2]

-- The rate is kept as `rate_at` in `state`: the time up to which starts have used it. Each start
-- moves that on by one interval, and it may run `burst` intervals ahead of the clock.
local function rate_step(rate)
  if rate.burst then
    return rate.period_ms * 1000 / rate.count, rate.burst
  end
  -- Timers are not exact, so 20 ms worth may start together. The interval is stretched to make up
  -- for those, so that no period ever holds more than the count.
  local burst = 1 + math.floor(rate.count * math.min(20 / rate.period_ms, 0.02))
  return rate.period_ms * 1000 / (rate.count - burst + 1), burst
end

local rate_at

local function rate_used_until()
  if not rate_at then
    local state = call('HMGET', key('state'), 'rate_at', 'rate_interval')
    local interval = rate_step(flow().rate)
    rate_at = math.max(tonumber(state[1]) or 0, NOW_US)
    -- What was used under a slower rate counts as the same number of starts under this one.
    local ratio = interval / (tonumber(state[2]) or interval)
    if ratio < 0.999 then
      rate_at = NOW_US + math.ceil((rate_at - NOW_US) * ratio)
      call('HSET', key('state'), 'rate_at', rate_at, 'rate_interval', interval)
    end
  end
  return rate_at
end

-- A negative number gives back what jobs were charged that then did not start.
local function spend_rate(starts)
  if flow().rate and starts ~= 0 then
    local interval = rate_step(flow().rate)
    rate_at = math.max(rate_used_until() + math.ceil(starts * interval), NOW_US)
    call('HSET', key('state'), 'rate_at', rate_at, 'rate_interval', interval)
  end
end

-- Gives how many starts the rate allows, and the milliseconds until it allows one.
local function rate_allowance()
  local interval, burst = rate_step(flow().rate)
  local spare = burst * interval - (rate_used_until() - NOW_US)
  return math.max(math.floor(spare / interval + 1e-9), 0), math.max(math.ceil((interval - spare) / 1000), 1)
end

local function free_slots()
  local limits, free = flow(), math.huge
  if limits.limit then
    free = limits.limit - running_in(STREAM)
  end
  if limits.shared then
    local running = 0
    for _, queue in ipairs(limits.shared.queues) do
      running = running + running_in(stream_of(queue))
    end
    free = math.min(free, limits.shared.limit - running)
  end
  if is_tripped() then
    -- One job at a time finds out whether the upstream is back.
    free = math.min(free, 1 - running_in(STREAM))
  end
  return math.max(free, 0)
end

-- If no job at all may start, gives for how many milliseconds.
local function closed_for()
  local limits = flow()
  if limits.paused then
    return UNTIL_WOKEN
  end
  -- Redis has lost its data, and the worker has yet to declare the limits again.
  if input.expects_limits and not limits.declared then
    return UNTIL_WOKEN
  end
  local opens_at = math.max(limits.hold_until, is_tripped() and breaker().open_until or 0)
  return opens_at > NOW and opens_at - NOW
end

-- A worker that frees a shared slot would always be first to take it again. So it leaves the slot to
-- a queue that it does not serve, if that one is waiting and has no more running. Gives true if so.
local function yield_to_sibling()
  local serves, running = {}, running_in(STREAM)
  for _, queue in ipairs(input.serves or {}) do
    serves[queue] = true
  end
  for _, queue in ipairs(flow().shared.queues) do
    local stream = stream_of(queue)
    local starved_at = stream ~= STREAM and not serves[queue] and tonumber(call('HGET', stream .. ':state', 'starved'))
    if starved_at and NOW - starved_at < STARVED_TTL then
      local theirs = running_in(stream)
      if theirs <= running and call('XLEN', stream) > theirs then
        call('HDEL', stream .. ':state', 'starved')
        call('HSET', key('state'), 'starved', NOW)
        ring_at(stream)
        return true
      end
    end
  end
  return false
end

-- Calls `take` with how many of `want` may start, and expects how many did. If a limit was reached,
-- gives the milliseconds until it is worth asking again, or UNTIL_WOKEN.
local function through_gate(want, take)
  local closed = closed_for()
  if closed then
    return closed
  end
  local slots = free_slots()
  local tokens = flow().rate and rate_allowance() or math.huge
  local allowed = math.min(want, slots, tokens)
  local started = allowed > 0 and take(allowed) or 0
  spend_rate(started)
  if started >= want then
    return false
  elseif started >= slots then
    call('HSET', key('state'), 'starved', NOW)
    return UNTIL_WOKEN
  end
  return started >= tokens and select(2, rate_allowance())
end

-- The arithmetic of a rate. What has been used of it is a span of time: each start adds one interval,
-- and the span may be `burst` intervals long. Times are in microseconds.

local pacing = {}

-- Gives the burst and the interval.
function pacing.of(rate)
  if rate.burst then
    return rate.burst, rate.period_ms * 1000 / rate.count
  end
  -- Timers are not exact, so 20 ms worth may start together. The interval is stretched to make up
  -- for those, so that no period ever holds more than the count.
  local burst = 1 + math.floor(rate.count * math.min(20 / rate.period_ms, 0.02))
  return burst, rate.period_ms * 1000 / (rate.count - burst + 1)
end

-- Gives how many starts the rate allows, and the milliseconds until it allows one.
function pacing.allowance(burst, interval, used)
  local spare = burst * interval - used
  return math.max(math.floor(spare / interval + 1e-9), 0), math.max(math.ceil((interval - spare) / 1000), 1)
end

return pacing

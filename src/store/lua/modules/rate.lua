-- The queue's rate. It is kept as `rate_at` in `state`: the time up to which starts have used it. Each
-- start moves that on by one interval, and it may run `burst` intervals ahead of the clock.

local context = use('context')
local call, STATE, NOW = redis.call, context.prefix .. 'state', context.now_us
local settings = use('state').limits.rate

local burst, interval = settings.burst, settings.period_ms * 1000 / settings.count
if not burst then
  -- Timers are not exact, so 20 ms worth may start together. The interval is stretched to make up
  -- for those, so that no period ever holds more than the count.
  burst = 1 + math.floor(settings.count * math.min(20 / settings.period_ms, 0.02))
  interval = settings.period_ms * 1000 / (settings.count - burst + 1)
end

local stored = call('HMGET', STATE, 'rate_at', 'rate_interval')
local used = math.max((tonumber(stored[1]) or 0) - NOW, 0)

local function save(microseconds)
  used = math.max(math.ceil(microseconds), 0)
  call('HSET', STATE, 'rate_at', NOW + used, 'rate_interval', interval)
end

-- What was used under a slower rate counts as the same number of starts under this one.
local ratio = interval / (tonumber(stored[2]) or interval)
if ratio < 0.999 then
  save(used * ratio)
end

local rate = {}

-- A negative number gives back what jobs were charged that then did not start.
function rate.spend(starts)
  if starts ~= 0 then
    save(used + starts * interval)
  end
end

-- Gives how many starts the rate allows, and the milliseconds until it allows one.
function rate.allowance()
  local spare = burst * interval - used
  return math.max(math.floor(spare / interval + 1e-9), 0), math.max(math.ceil((interval - spare) / 1000), 1)
end

return rate

-- The queue's rate. It is kept as `rate_at` in `runtime`: the time up to which starts have used it (pacing.lua).

local context = use('context')
local call, RUNTIME, NOW = redis.call, context.runtime, context.now_us
local pacing = use('pacing')

local burst, interval = pacing.of(use('queue').limits.rate)
local stored = call('HMGET', RUNTIME, 'rate_at', 'rate_interval')
local used = math.max((tonumber(stored[1]) or 0) - NOW, 0)

local function save(microseconds)
  used = math.max(math.ceil(microseconds), 0)
  call('HSET', RUNTIME, 'rate_at', NOW + used, 'rate_interval', interval)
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
  return pacing.allowance(burst, interval, used)
end

return rate

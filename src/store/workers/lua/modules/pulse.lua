-- The queue's pulse, which every heartbeat and every reclaimer renews.
--
-- After an outage every lease looks expired, though its owner may be well. A worker that has just
-- started saw no outage, so the evidence is kept in Redis: a gap in the pulse. A pulse in the future
-- shows that Redis's clock has stepped back.

local context = use('context')
local call, RUNTIME, NOW = redis.call, context.runtime, context.now

local pulse = { MIN_STEP = 1000 }

-- However long its lease, a worker renews as often as one with this lease does.
local SLOWEST_BEAT_LEASE = 8000

-- Moves back the times that stand for "so long from now", and has the reclaimer restamp every lease.
local function follow_clock(step)
  local names = { 'hold_until', 'open_until', 'starved', 'cleared_until', 'limits:until', 'schedules:until', 'rate_at' }
  for i, time in ipairs(call('HMGET', RUNTIME, unpack(names))) do
    if time then
      call('HSET', RUNTIME, names[i], time - step * (names[i] == 'rate_at' and 1000 or 1))
    end
  end
  local workers = context.prefix .. 'workers'
  for _, name in ipairs(call('ZRANGE', workers, 0, -1)) do
    call('ZINCRBY', workers, -step, name)
  end
  call('DEL', context.prefix .. 'idle')
  call('HDEL', RUNTIME, 'throttled_handlers')
  call('HSET', RUNTIME, 'restamp_from', '-', 'clock_step', step, 'clock_stepped_at', NOW)
end

-- Records that Redis is reachable, and gives the time before which no job may be reclaimed.
function pulse.beat(lease)
  lease = math.min(lease, SLOWEST_BEAT_LEASE)
  local fields = call('HMGET', RUNTIME, 'pulse', 'calm_until')
  local last, calm_until = tonumber(fields[1]) or 0, tonumber(fields[2]) or 0
  local has_stepped = last - NOW > pulse.MIN_STEP
  if has_stepped then
    follow_clock(last - NOW)
    calm_until = 0
  end
  if has_stepped or NOW - last > lease / 2 then
    -- Long enough for an owner to reconnect, since renewals come every quarter of a lease.
    calm_until = math.max(calm_until, NOW + math.floor(lease * 3 / 8))
  end
  call('HSET', RUNTIME, 'pulse', NOW, 'calm_until', calm_until)
  return calm_until
end

return pulse

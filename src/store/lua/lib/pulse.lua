-- After an outage every lease looks expired, though its owner may be well. A worker that has just
-- started saw no outage, so the evidence is kept in Redis: a gap in the queue's pulse.

-- However long its lease, a worker renews as often as one with this lease does.
local SLOWEST_BEAT_LEASE = 8000

-- Records that Redis is reachable, and any other fields of `state`. Gives the time before which no
-- job may be reclaimed.
local function pulse(lease, ...)
  lease = math.min(lease, SLOWEST_BEAT_LEASE)
  local state = call('HMGET', key('state'), 'pulse', 'calm_until')
  local last, calm_until = tonumber(state[1]) or 0, tonumber(state[2]) or 0
  if NOW - last > lease / 2 then
    -- Long enough for an owner to reconnect, since renewals come every quarter of a lease.
    calm_until = math.max(calm_until, NOW + math.floor(lease * 3 / 8))
  end
  call('HSET', key('state'), 'pulse', NOW, 'calm_until', calm_until, ...)
  return calm_until
end

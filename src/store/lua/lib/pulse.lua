-- After an outage every lease looks expired, though its owner may be well. A worker that has just
-- started saw no outage, so the evidence is kept in Redis: a gap in the queue's pulse.

-- Records that Redis is reachable. Gives the lease to enforce, and the time before which none may
-- be. While workers with different leases share a queue, the longest one applies.
local function pulse(lease)
  local state = call('HMGET', key('state'), 'pulse', 'calm_until', 'lease', 'lease_until')
  local last, calm_until = tonumber(state[1]) or 0, tonumber(state[2]) or 0
  local longest, longest_until = tonumber(state[3]) or 0, tonumber(state[4]) or 0
  if NOW - last > math.max(lease, longest) / 2 then
    -- Long enough for an owner to reconnect, since renewals come every quarter of a lease.
    calm_until = NOW + math.floor(math.max(lease, longest) * 3 / 8)
    longest_until = NOW + longest
  end
  if lease >= longest or NOW > longest_until then
    longest, longest_until = lease, NOW + lease
  end
  call('HSET', key('state'), 'pulse', NOW, 'calm_until', calm_until, 'lease', longest,
    'lease_until', longest_until)
  return longest, calm_until
end

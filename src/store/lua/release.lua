-- Hands back what Redis lists under a worker and the worker does not know of: jobs from a reply
-- that was lost, or all that is left when it exits.
--
-- Inputs  consumer, epoch, lease, leaving
-- Args    the entries that the worker does hold
-- Reply   how many were handed back

local known = {}
while has_args() do
  known[next_arg()] = true
end

local released = 0
-- Bounded by the worker's concurrency.
for _, row in ipairs(with_group('XPENDING', STREAM, GROUP, '-', '+', 1000000, input.consumer)) do
  if not known[row[1]] then
    hand_back(row[1], row[4])
    released = released + 1
  end
end

if input.leaving then
  call('XGROUP', 'DELCONSUMER', STREAM, GROUP, input.consumer)
  call('ZREM', key('workers'), input.consumer)
  call('HDEL', key('state'), 'epoch:' .. input.consumer, 'lease:' .. input.consumer, 'worker:' .. input.consumer)
else
  call('ZADD', key('workers'), NOW + input.lease, input.consumer)
  if input.epoch > (tonumber(call('HGET', key('state'), 'epoch:' .. input.consumer)) or 0) then
    call('HSET', key('state'), 'epoch:' .. input.consumer, input.epoch)
  end
end
if released > 0 or input.leaving then
  offer_slots()
end
flush()
return released

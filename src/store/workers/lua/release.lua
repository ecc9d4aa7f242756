-- Hands back what Redis lists under a worker and the worker does not know of: jobs from a reply
-- that was lost, or all that is left when it exits.
--
-- Inputs  consumer, epoch, lease, leaving; known, the entries that the worker does hold
-- Reply   how many were handed back

local context, group, wake = use('context'), use('group'), use('wake')
local input = context.input
local consumer = input.consumer

-- A call that timed out can still arrive, when `known` is long out of date.
if not input.leaving and input.epoch < use('queue').epoch then
  return 0
end

local known = {}
for _, entry in ipairs(input.known) do
  known[entry] = true
end

use('token').revoke(consumer)
local released = 0
-- Bounded by the worker's concurrency.
for _, row in ipairs(group.pending('-', '+', 1000000, consumer)) do
  if not known[row[1]] then
    use('returns').hand_back(row[1], row[4], input.leaving)
    released = released + 1
  end
end

if input.leaving then
  use('roster').delete_consumer(consumer)
  redis.call('DEL', context.prefix .. 'wake:' .. consumer)
else
  wake.leave_line(consumer)
  use('roster').renew(consumer, input.lease)
  redis.call('HSET', context.runtime, 'epoch:' .. consumer, input.epoch)
end
if released > 0 or input.leaving then
  wake.limited_workers()
end
return released

-- Slots have come free, and the worker that had them is not using them. Wakes those that a limit
-- turned away, if there are any.
local function offer_slots()
  local limits = flow()
  if limits.shared then
    for _, queue in ipairs(limits.shared.queues) do
      if call('HDEL', stream_of(queue) .. ':state', 'starved') == 1 then
        ring_at(stream_of(queue))
      end
    end
  elseif (limits.limit or limits.breaker) and call('HDEL', key('state'), 'starved') == 1 then
    ring()
  end
end

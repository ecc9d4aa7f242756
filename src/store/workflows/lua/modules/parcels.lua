-- What workflows send from one queue to another: children, reports and inquiries about them, and their cancellation.
--
-- Where this script cannot reach the other queue, a parcel waits in the outbox until the outbox relay
-- carries it over (receive.lua). Its entry starts with `_to`, which an earlier release's relay leaves alone.

local context = use('context')

local parcels = {}

-- Calls `step` with the queue's stream, and gives whether Redis allowed that, and its result.
function parcels.try_directly(queue, step, ...)
  local stream = use('stream').of(queue)
  if context.needs_outbox and stream ~= context.stream then
    return false
  end
  return use('isolate').try(step, stream, ...)
end

function parcels.post(queue, parcel)
  redis.call('XADD', context.prefix .. 'outbox', '*', '_to', queue, '_kind', parcel.kind,
    '_parcel', cmsgpack.pack(parcel))
  if not context.has_posted then
    context.has_posted = true
    -- For when this process has no relay of its own.
    use('timers').bring_forward('relay:', context.now)
  end
end

return parcels

-- Handing jobs back: they stay pending, in a waiting room (group.lua), and go before new ones.

local context, group = use('context'), use('group')

local returns = {}

-- An entry's delivery count is one more than its crashes, since only the reclaimer raises it.
-- job/next.rs holds the same number.
local CRASHES_TO_SUSPECT = 2

function returns.is_suspect(deliveries)
  return deliveries > CRASHES_TO_SUSPECT
end

function returns.room_for(deliveries)
  return returns.is_suspect(deliveries) and group.SUSPECTS or group.RETURNED
end

-- Gives false if the entry has been deleted from outside. The job ends instead if that has been asked.
function returns.hand_back(entry, deliveries, was_started)
  local job = context.has_key('requests') and use('entry').read(entry)
  if job and use('obey')(job, was_started) then
    return true
  end
  local room = returns.room_for(deliveries)
  -- XCLAIM drops a pending entry whose body is gone.
  local moved = redis.call('XCLAIM', context.stream, context.group, room, 0, entry, 'RETRYCOUNT', deliveries, 'JUSTID')
  if not moved[1] then
    context.count('destroyed')
    return false
  end
  if room == group.RETURNED and use('queue').is_sorted then
    use('order').put_back(entry)
  end
  use('direct').revoke()
  use('wake').watcher()
  return true
end

return returns

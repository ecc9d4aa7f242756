-- XACK and XCLAIM never check who owns an entry, so every script that uses them asks here first.

-- Gives a function that says whether `consumer` holds an entry at a delivery count. `first`, `last`
-- and `size` describe the entries that will be asked about, so that one XPENDING covers most.
local function fence_of(consumer, first, last, size)
  local held = {}
  for _, row in ipairs(with_group('XPENDING', STREAM, GROUP, first, last, 2 * size, consumer)) do
    held[row[1]] = row[4]
  end
  return function(entry, deliveries)
    if not held[entry] then
      local row = call('XPENDING', STREAM, GROUP, entry, entry, 1, consumer)[1]
      held[entry] = row and row[4]
    end
    return held[entry] == tonumber(deliveries)
  end
end

local function hand_back(entry, deliveries)
  local room = waiting_room_for(tonumber(deliveries))
  -- XCLAIM drops a pending entry whose body is gone.
  if #call('XCLAIM', STREAM, GROUP, room, 0, entry, 'JUSTID') == 0 then
    count('destroyed')
  end
  ring()
end

-- XACK and XCLAIM never check who owns an entry, so every script that uses them asks here first.

local group = use('group')

local fence = {}

-- Which of these entries `consumer` no longer holds: a set of their indices, or nil if it holds all.
-- They are given in their order. A delivery count that is left out is 1.
function fence.lost(consumer, entries, deliveries)
  local size, at = #entries, 1
  deliveries = deliveries or {}
  local rows = group.pending(entries[1], entries[size], 4 * size, consumer)
  for i = 1, #rows do
    local row = rows[i]
    if row[1] == entries[at] and row[4] == (deliveries[at] or 1) then
      at = at + 1
    end
  end
  local lost
  for i = at, size do
    local row = group.row(entries[i])
    if not (row and row[2] == consumer and row[4] == (deliveries[i] or 1)) then
      lost = lost or {}
      lost[i] = true
    end
  end
  return lost
end

return fence

-- Reading the entries of settlements (settle.lua), which the caller owns.

local context, entry = use('context'), use('entry')
local call = redis.call

local owned = {}

-- For fewer entries, a range is not worth the check.
local MIN_RANGE = 16

-- Entries that follow each other in the stream are read for a quarter of the cost. Gives nil if others are
-- between them, or if some are gone. Every entry up to one that has been read is pending.
local function read_range(entries)
  local size = #entries
  if #use('group').pending(entries[1], entries[size], size + 1) == size then
    local found = call('XRANGE', context.stream, entries[1], entries[size], 'COUNT', size)
    for i = 1, size do
      if not found[i] or found[i][1] ~= entries[i] then
        return nil
      end
    end
    return found
  end
end

-- Unlike XRANGE, it gets just these. It forgets those that are gone.
local function claim(args, deliveries)
  args[#args + 1] = 'RETRYCOUNT'
  args[#args + 1] = deliveries
  return call('XCLAIM', context.stream, context.group, context.input.consumer, '0', unpack(args))
end

-- The jobs, by the index of their entries. One that was deleted from outside is left out.
function owned.read(settled)
  local entries, jobs, at = settled.entries, {}, 1
  local function fetch(first, last, deliveries)
    local list = last - first >= MIN_RANGE and read_range(entries)
      or claim({ unpack(entries, first, last) }, deliveries)
    for _, found in ipairs(list) do
      while entries[at] ~= found[1] do
        at = at + 1
      end
      jobs[at] = entry.describe(found[1], found[2])
    end
  end
  if not settled.deliveries then
    fetch(1, #entries, 1)
  end
  for i = 1, settled.deliveries and #entries or 0 do
    fetch(i, i, settled.deliveries[i] or 1)
  end
  return jobs
end

return owned

-- Takes jobs for a worker: first those that were handed back or reclaimed, then new ones.

-- Entries that admission may set aside in one call.
local MAX_SET_ASIDE = 500

-- Puts the length of an oversized value in its place. The job is dead anyway.
local function withhold_oversized(fields)
  for i = fields[1] == '_origin' and 6 or 2, #fields, 2 do
    if #fields[i] > input.max_payload then
      fields[i] = #fields[i]
    end
  end
end

local function take_waiting(room, want, taken)
  for _, row in ipairs(with_group('XPENDING', STREAM, GROUP, '-', '+', want, room)) do
    local entry = call('XCLAIM', STREAM, GROUP, input.consumer, 0, row[1], 'RETRYCOUNT', row[4])[1]
    if entry then
      withhold_oversized(entry[2])
      entry[3] = row[4]
      append(taken, entry)
    else
      count('destroyed')
    end
  end
end

-- Gives the last entry read if that was the end of the stream.
local function take_new(want, taken)
  local set_aside = 0
  while #taken < want and set_aside < MAX_SET_ASIDE do
    local asked = want - #taken
    local read = call('XREADGROUP', 'GROUP', GROUP, input.consumer, 'COUNT', asked, 'STREAMS', STREAM, '>')
    local entries = read and read[1] and read[1][2] or {}
    for _, entry in ipairs(entries) do
      if admit(entry[1], entry[2]) then
        withhold_oversized(entry[2])
        taken[#taken + 1] = entry
      else
        set_aside = set_aside + 1
      end
    end
    if #entries < asked then
      return #entries > 0 and entries[#entries][1] or last_read()
    end
  end
  return false
end

-- Gives a list of {entry, fields, deliveries}, where no deliveries means 1, and the value of take_new.
local function fetch(want)
  local taken = {}
  if want > 0 and input.take_suspect then
    take_waiting(SUSPECTS, 1, taken)
  end
  if #taken < want then
    take_waiting(RETURNED, want - #taken, taken)
  end
  return taken, take_new(want, taken)
end

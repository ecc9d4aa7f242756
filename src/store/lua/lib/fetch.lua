-- Takes jobs for a worker: first those that were handed back or reclaimed, then new ones.

-- Entries that admission may set aside in one call.
local MAX_SET_ASIDE = 1000

local bytes_taken = 0

-- Spoils what would make the worker misjudge an entry that is dead anyway: a copy of Ackline's own
-- fields, and a value that is too large to be worth sending, which becomes its length.
local function prepare(entry, fields)
  local first = 2
  if fields[1] == '_origin' then
    if has_own_fields(entry, fields) then
      first = 6
    elseif fields[3] then
      fields[3] = '_copied'
    end
  end
  for i = first, #fields, 2 do
    if #fields[i] > input.max_payload then
      fields[i] = #fields[i]
    else
      bytes_taken = bytes_taken + #fields[i]
    end
  end
end

-- Gives true if it filled all that it asked for, so that more may be waiting.
local function take_waiting(room, want, taken)
  local rows = with_group('XPENDING', STREAM, GROUP, '-', '+', want, room)
  for _, row in ipairs(rows) do
    local entry = call('XCLAIM', STREAM, GROUP, input.consumer, 0, row[1], 'RETRYCOUNT', row[4])[1]
    local job = entry and in_use('cancels') and describe(entry[1], entry[2])
    if not entry then
      count('destroyed')
    elseif job and is_cancelled(job) then
      finish_cancelled(job)
    else
      prepare(entry[1], entry[2])
      entry[3] = row[4]
      append(taken, entry)
    end
  end
  return #rows == want
end

local function read_new(most)
  local read = call('XREADGROUP', 'GROUP', GROUP, input.consumer, 'COUNT', most, 'STREAMS', STREAM, '>')
  return read and read[1] and read[1][2] or {}
end

-- Gives the last entry read if that was the end of the stream.
local function take_new(want, taken)
  local set_aside_count = 0
  bytes_moved = 0
  while #taken < want and set_aside_count < MAX_SET_ASIDE and bytes_moved < MAX_BYTES do
    -- A long run of entries that are set aside is read in ever larger steps. The jobs among them
    -- for which there is no slot are handed back, and keep their place.
    local asked = math.max(want - #taken, math.min(math.floor(set_aside_count / 4), input.most))
    local entries, surplus = read_early or read_new(asked), false
    read_early = nil
    for _, entry in ipairs(entries) do
      if not admit(entry[1], entry[2]) then
        set_aside_count = set_aside_count + 1
      elseif #taken < want then
        prepare(entry[1], entry[2])
        taken[#taken + 1] = entry
      else
        hand_back(entry[1], 1)
        surplus = true
      end
    end
    if #entries < asked and not surplus then
      return #entries > 0 and entries[#entries][1] or last_read()
    end
  end
  return false
end

-- Fills `taken` with {entry, fields, deliveries}, where no deliveries means 1. Gives the value of
-- take_new.
local function fetch(want, taken)
  if read_early then
    return take_new(want, taken)
  end
  local more = input.take_suspect and take_waiting(SUSPECTS, 1, taken) and #taken == 0
  if #taken < want then
    more = take_waiting(RETURNED, want - #taken, taken) or more
  end
  return not more and take_new(want, taken)
end

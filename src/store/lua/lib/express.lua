-- The start of an exchange, and all of it for plain jobs on a queue without limits.
--
-- Lua builds every function of a script on every call, which takes longer than running several
-- jobs. So this comes before most parts, and returns if it leaves nothing for them to do.

-- Small jobs go to the worker as one value, which costs both sides less than several for each.
local function for_worker(jobs, bytes)
  return bytes < 1000 * #jobs and cmsgpack.pack(jobs) or jobs
end

local function read_new(most)
  local read = call('XREADGROUP', 'GROUP', GROUP, input.consumer, 'COUNT', most, 'STREAMS', STREAM, '>')
  return read and read[1] and read[1][2] or {}
end

local function is_unrestricted()
  local limits = flow()
  return not (limits.limit or limits.shared or limits.rate or limits.breaker or limits.paused)
    and limits.hold_until <= NOW and (limits.declared or not input.expects_limits)
end

-- Whether the worker holds each of these entries, which are in order, on its first delivery.
local function holds_all(entries)
  local rows = with_group('XPENDING', STREAM, GROUP, entries[1], entries[#entries], 4 * #entries, input.consumer)
  local found = 0
  for i = 1, #rows do
    local row = rows[i]
    if row[1] == entries[found + 1] and row[4] == 1 then
      found = found + 1
    end
  end
  return found == #entries
end

-- A call that timed out can still arrive, after the worker has released what it knew nothing of.
-- Jobs that it took then would be stranded.
if input.epoch < flow().epoch then
  return { NOW, {}, {}, {}, false, false, false }
end

-- With `input.express`, the arguments are the entries of plain successes in their order, and then
-- their outcomes. This settles all of them, or none.
local function settle_plain(size, ttl)
  if flow().breaker or input.memory_full or call('EXISTS', key('notes'), key('waited'), key('cancels')) > 0 then
    return false
  end
  local entries = { unpack(ARGV, 2, size + 1) }
  if not holds_all(entries) then
    return false
  end
  if ttl > 0 then
    store_plain_results(entries, size + 1, ttl)
  end
  -- Every entry that has been read is pending. So if these are the first of the stream, and no older
  -- one is pending, one cut takes just these, for a fraction of what XDEL costs.
  remove_now(entries, size > 8 and function()
    local oldest = call('XPENDING', STREAM, GROUP, '-', entries[size], 1)[1]
    local first = not oldest and call('XRANGE', STREAM, '-', '+', 'COUNT', 1)[1]
    return first and first[1] == entries[1] and call('XTRIM', STREAM, 'MINID', input.express.after)
  end)
  count('succeeded', size)
  return true
end

-- Gives their size, or nothing if one of them needs lib/admit.lua or lib/fetch.lua.
local function size_if_plain(entries)
  local bytes = 0
  for i = 1, #entries do
    local fields = entries[i][2]
    for j = 1, #fields, 2 do
      local name, size = fields[j], #fields[j + 1]
      if size > input.max_payload or name ~= 'payload' and (name == '_origin' or role_of(name)) then
        return
      end
      bytes = bytes + size
    end
  end
  return bytes
end

local is_settled = not input.settle or input.express and settle_plain(input.settle.size, input.express.ttl)
-- New entries that have been read here, and are left to lib/fetch.lua.
local read_early

if is_settled and is_unrestricted() then
  if input.want == 0 then
    flush()
    return { NOW, {}, {}, {}, false, false, false }
  end
  if not with_group('XPENDING', STREAM, GROUP, '-', '+', 1, RETURNED)[1]
    and not (input.take_suspect and call('XPENDING', STREAM, GROUP, '-', '+', 1, SUSPECTS)[1]) then
    read_early = read_new(input.want)
    local bytes = size_if_plain(read_early)
    if bytes then
      local newest = read_early[#read_early]
      local drained_at = #read_early < input.want and (newest and newest[1] or last_read())
      flush()
      return { NOW, {}, {}, for_worker(read_early, bytes), drained_at, false, false }
    end
  end
end

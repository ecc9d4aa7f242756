-- Takes jobs for a worker: first those that were reclaimed or handed back, then new ones. On a queue with
-- priorities, all but suspects come in one order (order.lua).
--
-- Inputs  consumer; max_bytes; max_payload; step, the entries to read at a time;
--         suspects {running, group}, unless the worker takes none: how many it has, and their least group

local context, group, queue = use('context'), use('group'), use('queue')
local call, input, STREAM, GROUP = redis.call, context.input, context.stream, context.group

-- `jobs` has {entry, fields, deliveries, group} for each. A new entry has only the first two.
local fetch = { jobs = {}, bytes = 0, last_read = nil, found_rooms_empty = nil }
local taken = fetch.jobs

-- Entries that admission may set aside in one call.
local MAX_SET_ASIDE = 1000

-- Gives the size of an entry, and whether it has only fields that are known to need no admission.
local function measure(fields)
  local bytes, is_plain = 0, true
  for i = 1, #fields, 2 do
    local name = fields[i]
    bytes = bytes + #name + #fields[i + 1]
    is_plain = is_plain and (name == 'payload' or name == 'type' or name == 'ackline.priority' and queue.is_sorted)
  end
  return bytes, is_plain
end

-- Admits entries that are now pending for this worker, and takes as many as it has room for. The rest
-- are handed back, and keep their place. Gives false if there were such.
local function deliver(entries, want)
  local sizes, described, jobs, was_sorted = {}, {}, {}, queue.is_sorted
  for i = 1, #entries do
    local is_plain
    sizes[i], is_plain = measure(entries[i][2])
    if not is_plain then
      described[i] = use('entry').describe(entries[i][1], entries[i][2])
      jobs[#jobs + 1] = described[i]
      if described[i].priority or described[i].stored and described[i].stored.priority then
        use('order').start_sorting()
      end
    end
  end
  -- Sorted entries have been admitted. At the first priority, all go back to be sorted.
  local has_room = was_sorted or (not jobs[1] or use('admission').admit(jobs)) and not queue.is_sorted
  local key_gate = has_room and jobs[1] and queue.limits_keys and use('key_gate')
  if key_gate then
    key_gate.open(jobs)
  end
  for i = 1, #entries do
    local entry, job, size = entries[i], described[i], sizes[i]
    local fits = has_room and #taken < want and fetch.bytes < input.max_bytes
    local stays = not job or not job.is_gone and (not (key_gate and job.key) or key_gate.pass(job, fits))
    if stays and fits then
      if size > input.max_payload or #entry[2] > 2000 or entry[2][1] == '_origin' then
        entry[2] = use('excess').without(entry[2], job or {}, input.max_payload)
      end
      taken[#taken + 1], fetch.bytes = entry, fetch.bytes + size
    elseif stays then
      has_room = false
      use('returns').hand_back(entry[1], entry[3] or 1)
    end
  end
  if key_gate then
    key_gate.close()
  end
  return has_room
end

local function claim(row)
  local entry = call('XCLAIM', STREAM, GROUP, input.consumer, '0', row[1], 'RETRYCOUNT', row[4])[1]
  if not entry then
    context.count('destroyed')
  else
    entry[3] = row[4]
    return entry
  end
end

-- The first rows of a waiting room, or nil if it takes another call to admit them. They may have been read directly.
local function waiting_in(room, most)
  local rows = group.pending('-', '+', most, room)
  if rows[1] and use('entry_id').before(queue.admitted, rows[#rows][1]) then
    if not use('admission').catch_up(rows[#rows][1]) then
      return nil
    end
    local rest = group.pending('-', '+', most, room)
    return (not rest[1] or rest[#rest][1] == rows[#rows][1]) and rest or nil
  end
  return rows
end

-- Takes from a waiting room. `group_for` may refuse an entry, and all after it. Gives whether the room
-- is empty now, or has nothing more for this worker.
local function take_waiting(rows, want, group_for)
  local entries, bytes = {}, fetch.bytes
  for _, row in ipairs(rows) do
    if bytes >= input.max_bytes then
      return deliver(entries, want) and false
    end
    local size = not group_for or group_for(row[1], #entries)
    if not size then
      return deliver(entries, want)
    end
    local entry = claim(row)
    if entry then
      entry[4] = group_for and size or nil
      entries[#entries + 1], bytes = entry, bytes + measure(entry[2])
    end
  end
  local was_short = #rows < want - #taken
  return deliver(entries, want) and was_short
end

local function take_suspects(rows, want)
  local least = input.suspects.group or math.huge
  return take_waiting(rows, want, function(entry, already)
    local size = use('suspects').group_of(entry)
    least = math.min(least, size)
    return input.suspects.running + already < least and size
  end)
end

-- Reads a few entries at a time, since their size is not known before. Gives whether there are no more.
local function read(entries, most)
  local step, bytes = input.step, fetch.bytes
  while #entries < most and bytes < input.max_bytes and context.bytes < context.max_bytes do
    local asked = math.min(step, most - #entries)
    local reply = call('XREADGROUP', 'GROUP', GROUP, input.consumer, 'COUNT', asked, 'STREAMS', STREAM, '>')
    local page = reply and reply[1] and reply[1][2] or {}
    for i = 1, #page do
      local size = measure(page[i][2])
      entries[#entries + 1], bytes, context.bytes = page[i], bytes + size, context.bytes + size
    end
    if #page < asked then
      return true
    end
  end
  return false
end

local function take_new(want)
  local read_so_far = 0
  context.bytes = 0
  while #taken < want and read_so_far - #taken < MAX_SET_ASIDE do
    -- A long run of entries that are set aside is read in ever larger numbers.
    local entries = {}
    local is_drained = read(entries, math.max(want - #taken, math.floor((read_so_far - #taken) / 4)))
    fetch.last_read, read_so_far = entries[1] and entries[#entries][1] or fetch.last_read, read_so_far + #entries
    if not deliver(entries, want) then
      return false
    elseif is_drained then
      return fetch.last_read or group.last_read()
    elseif not entries[1] then
      break
    end
  end
  return false
end

-- Gives the last entry if there is no more to take.
local function take_sorted(want)
  local order, seen, may_take, last = use('order'), 0, use('sorting').catch_up()
  while may_take and #taken < want and seen - #taken < MAX_SET_ASIDE and fetch.bytes < input.max_bytes do
    local first, members = order.range(0, want - #taken - 1)
    local entries, bytes, count = {}, fetch.bytes, 0
    while count < #first and bytes < input.max_bytes do
      local upto = math.min(count + input.step, #first)
      for _, entry in ipairs(order.claim(input.consumer, { unpack(first, count + 1, upto) })) do
        entries[#entries + 1], bytes = entry, bytes + measure(entry[2])
      end
      count = upto
    end
    if count == 0 then
      return last
    end
    call('ZREM', order.KEY, unpack(members, 1, count))
    seen, context.bytes = seen + count, context.bytes + bytes - fetch.bytes
    may_take = deliver(entries, want) and context.bytes < context.max_bytes
    -- A job that has been held may have let a more urgent one of its key through.
    if may_take and last and queue.limits_keys and #taken < math.min(want, seen) then
      may_take, last = use('sorting').catch_up()
    end
  end
  return false
end

local function has_reclaimed(rows)
  for _, row in ipairs(rows) do
    if row[4] > 1 then
      return true
    end
  end
end

-- Fills `jobs`, with so many more than `want` if none of them has been through a crash. Gives the last entry read
-- if that was the end of the stream.
function fetch.run(want, ahead)
  local suspects = waiting_in(group.SUSPECTS, want + ahead)
  if ahead > 0 and (not suspects or suspects[1] or has_reclaimed(group.pending('-', '+', want + ahead,
    group.RETURNED))) then
    return want > 0 and fetch.run(want, 0)
  end
  want = want + ahead
  if not suspects or suspects[1] and input.suspects and not take_suspects(suspects, want) then
    return false
  end
  if queue.is_sorted then
    return take_sorted(want)
  end
  local returned = waiting_in(group.RETURNED, want - #taken)
  if not returned or queue.is_sorted or returned[1] and not take_waiting(returned, want) then
    return false
  end
  fetch.found_rooms_empty = not suspects[1] and not returned[1]
  return take_new(want)
end

return fetch

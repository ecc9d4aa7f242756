-- A workflow's children, from their start to their cancellation. Their outcomes come back through reports.lua.
--
-- The hash `children:ORIGIN` has a field "GROUP.INDEX", called a slot, for each. Its value is
-- "QUEUE ORIGIN", where the origin is missing while the child is on its way. Once the child has
-- ended, " STATE" follows, and its outcome on a second line.

local context, journal, messages = use('context'), use('journal'), use('messages')
local call, STREAM = redis.call, context.stream

local children = {}

-- What a slot counts for in the journal's size.
local SLOT_BYTES = 64
local ORIGINS_PER_MESSAGE = 500

function children.key(stream, origin)
  return stream .. ':children:' .. origin
end

local function send(origin, queue, slots, jobs)
  local is_added, origins = messages.try_directly(queue, messages.add_jobs, jobs)
  if not is_added then
    messages.post(queue, { kind = 'children', parent = origin, slots = slots, jobs = jobs })
  end
  local values = {}
  for i, slot in ipairs(slots) do
    values[2 * i - 1], values[2 * i] = slot, queue .. ' ' .. (is_added and origins[i] or '')
  end
  call('HSET', children.key(STREAM, origin), unpack(values))
end

-- `part` is at most 1,000 children of one group: group, size, first (an index), and for each child its
-- queue and its number of values, in `queues` and `lengths`. The values are the arguments from `at` on.
function children.add(origin, part)
  local all, at, queues, slots, jobs = {}, part.at, {}, {}, {}
  for i = 1, #part.queues do
    all[i] = part.group .. '.' .. part.first + i - 1
  end
  local tally = journal.tally(STREAM, origin, part.group)
  -- An earlier run may have added some of them.
  local known = call('HMGET', children.key(STREAM, origin), unpack(all))
  for i, queue in ipairs(part.queues) do
    if not known[i] then
      if not jobs[queue] then
        queues[#queues + 1], slots[queue], jobs[queue] = queue, {}, {}
      end
      table.insert(slots[queue], all[i])
      table.insert(jobs[queue], { unpack(ARGV, at, at + part.lengths[i] - 1) })
    end
    at = at + part.lengths[i]
  end
  for _, queue in ipairs(queues) do
    send(origin, queue, slots[queue], jobs[queue])
    journal.grow(STREAM, origin, SLOT_BYTES * #slots[queue])
    tally.added = tally.added + #slots[queue]
  end
  tally.size = part.size
  journal.save_tally(STREAM, origin, part.group, tally)
  journal.plan_child_check(STREAM, origin)
end

-- Keeps those of these children that are dead from being retried, unless all that is left of one is its clean-up.
function children.keep_dead(stream, origins)
  for _, origin in ipairs(origins) do
    local packed = call('HGET', stream .. ':jobs', origin)
    local own = packed and cmsgpack.unpack(packed)
    if own and own.state == 'dead' and not own.is_cancelled then
      own.is_called_off = true
      call('HSET', stream .. ':jobs', origin, cmsgpack.pack(own))
    end
  end
end

-- `kind` is 'cancels' or 'retries'.
local function post(queue, kind, origins)
  for first = 1, #origins, ORIGINS_PER_MESSAGE do
    local last = math.min(first + ORIGINS_PER_MESSAGE - 1, #origins)
    messages.post(queue, { kind = kind, origins = { unpack(origins, first, last) } })
  end
end

-- Cancels the children with these values that have not ended. A dead one may be on its retry.
function children.call_off(values)
  local by_queue = {}
  for _, value in ipairs(values) do
    local queue, child, state = string.match(value or '', '^(%S+) (%S+) ?(%a*)')
    if state == '' or state == 'dead' then
      by_queue[queue] = by_queue[queue] or {}
      table.insert(by_queue[queue], child)
    end
  end
  for queue, origins in pairs(by_queue) do
    messages.try_directly(queue, children.keep_dead, origins)
    post(queue, 'cancels', origins)
  end
end

-- The same for slots. One whose child is still on its way has that cancelled when it arrives.
function children.call_off_slots(origin, slots)
  local values = call('HMGET', children.key(STREAM, origin), unpack(slots))
  for i, value in ipairs(values) do
    if value and string.find(value, '^%S+ $') then
      call('HSET', journal.key(STREAM, origin), 'off:' .. slots[i], '')
    end
  end
  children.call_off(values)
end

-- Retries the dead children in these slots. Gives the reports that make them count as unfinished at once.
function children.retry(origin, slots)
  local by_queue = {}
  for i, value in ipairs(call('HMGET', children.key(STREAM, origin), unpack(slots))) do
    local queue, child = string.match(value or '', '^(%S+) (%S+) dead')
    if queue then
      by_queue[queue] = by_queue[queue] or {}
      table.insert(by_queue[queue], { slots[i], child })
    end
  end
  local reports = {}
  for queue, found in pairs(by_queue) do
    local origins = {}
    for i, child in ipairs(found) do
      local group = string.match(child[1], '^%d+')
      call('HDEL', journal.key(STREAM, origin), 'pinned:' .. group)
      origins[i], reports[#reports + 1] = child[2], { queue = queue, parent = origin, group = group, state = 'retried',
        slots = { child[1] }, origins = { child[2] }, outcomes = { '' } }
    end
    post(queue, 'retries', origins)
  end
  return reports
end

-- Children that were posted have reached their queue, and have these origins there.
function children.arrived(origin, queue, slots, origins)
  local key, own = children.key(STREAM, origin), journal.key(STREAM, origin)
  local is_open, values, unwanted = journal.bytes(STREAM, origin), {}, {}
  local is_stopped = (use('stored').get(origin) or {}).is_cancelled and call('HEXISTS', own, 'clean_up:') == 0
  for i, value in ipairs(call('HMGET', key, unpack(slots))) do
    if is_open and value == queue .. ' ' then
      values[#values + 1] = slots[i]
      values[#values + 1] = value .. origins[i]
    end
    if not (is_open and value) or is_stopped or call('HDEL', own, 'off:' .. slots[i]) == 1 then
      unwanted[#unwanted + 1] = queue .. ' ' .. origins[i]
    end
  end
  if values[1] then
    call('HSET', key, unpack(values))
  end
  children.call_off(unwanted)
end

-- Calls off a portion of a workflow's children, and gives the cursor to go on with, which is '0' at the end. With
-- `shorten`, each slot is given what that makes of its value, or is deleted.
function children.call_off_all(origin, cursor, shorten)
  local key, values = children.key(STREAM, origin), {}
  repeat
    local page, doomed = call('HSCAN', key, cursor, 'COUNT', 20), {}
    for i = 1, #page[2], 2 do
      local slot, value = page[2][i], page[2][i + 1]
      local short = shorten and shorten(slot, value)
      if short and short ~= value then
        call('HSET', key, slot, short)
      end
      doomed[#doomed + 1] = shorten and not short and slot or nil
      values[#values + 1], context.bytes = value, context.bytes + #value
    end
    if doomed[1] then
      call('HDEL', key, unpack(doomed))
    end
    cursor = page[1]
  until cursor == '0' or #values >= 1000 or context.bytes > context.max_bytes
  children.call_off(values)
  return cursor
end

return children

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
local CANCELS_PER_MESSAGE = 500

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

-- Keeps those of these children that are dead from being retried.
function children.call_off(stream, origins)
  for _, origin in ipairs(origins) do
    local packed = call('HGET', stream .. ':jobs', origin)
    local own = packed and cmsgpack.unpack(packed)
    if own and own.state == 'dead' then
      own.is_called_off = true
      call('HSET', stream .. ':jobs', origin, cmsgpack.pack(own))
    end
  end
end

local function post_cancels(queue, origins, calls_off)
  if calls_off then
    messages.try_directly(queue, children.call_off, origins)
  end
  for first = 1, #origins, CANCELS_PER_MESSAGE do
    local last = math.min(first + CANCELS_PER_MESSAGE - 1, #origins)
    messages.post(queue, { kind = 'cancels', origins = { unpack(origins, first, last) }, calls_off = calls_off })
  end
end

-- Children that were posted have reached their queue, and have these origins there.
function children.arrived(origin, queue, slots, origins)
  if not journal.bytes(STREAM, origin) then
    return post_cancels(queue, origins)
  end
  local key, values = children.key(STREAM, origin), {}
  for i, value in ipairs(call('HMGET', key, unpack(slots))) do
    if value == queue .. ' ' then
      values[#values + 1] = slots[i]
      values[#values + 1] = value .. origins[i]
    end
  end
  if values[1] then
    call('HSET', key, unpack(values))
  end
end

-- Forgets some of a finished workflow's children, and cancels those that have not ended. Dead ones can be
-- retried only if it has succeeded. Gives whether none is left.
function children.abandon(origin)
  local key, unfinished, cursor, count = children.key(STREAM, origin), {}, '0', 0
  repeat
    local page, slots = call('HSCAN', key, cursor, 'COUNT', 20), {}
    for i = 1, #page[2], 2 do
      local queue, child, state = string.match(page[2][i + 1], '^(%S+) (%S+) ?(%a*)')
      -- A dead one may be on its retry.
      if state == '' or state == 'dead' then
        unfinished[queue] = unfinished[queue] or {}
        table.insert(unfinished[queue], child)
      end
      slots[#slots + 1], context.bytes = page[2][i], context.bytes + #page[2][i + 1]
    end
    if slots[1] then
      call('HDEL', key, unpack(slots))
    end
    cursor, count = page[1], count + #slots
  until cursor == '0' or count >= 1000 or context.bytes > context.max_bytes
  for queue, origins in pairs(unfinished) do
    post_cancels(queue, origins, call('HGET', journal.key(STREAM, origin), 'ended') ~= 'succeeded')
  end
  return call('EXISTS', key) == 0
end

return children

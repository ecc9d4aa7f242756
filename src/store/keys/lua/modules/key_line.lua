-- The sorted set `line:KEY` has the jobs of a key that is limited. Each is there once, in one of three roles:
--
--   SLOT    it has been let through, and is in the stream
--   HELD    it is parked until its turn, which goes by priority unless the queue's keys are ordered
--   PLACE   it is somewhere else, and no later job may pass it. That counts only while per_key is 1.
--
-- The sorted set `lines` has the keys that have a line, by how many jobs are held in it.

local context, entry_id = use('context'), use('entry_id')
local call, LINE = redis.call, context.prefix .. 'line:'

local key_line = { PREFIX = LINE, INDEX = context.prefix .. 'lines', SLOT = 'a', HELD = 'h', PLACE = 'p' }

-- The `line_priority` of held jobs, as far as this call knows it.
local priorities = {}

-- A sortable origin starts with a capital letter, which comes after the digits and before 'z'.
local function mark_of(origin)
  priorities[origin] = priorities[origin] or (use('stored').get(origin) or {}).line_priority or 0
  local priority = priorities[origin]
  return priority > 0 and string.format('%03d', 100 - priority) or priority < 0 and string.format('z%03d', -priority)
    or ''
end

-- Slots need no order.
function key_line.member(role, origin)
  local mark = role == key_line.HELD and use('queue').is_sorted and mark_of(origin) or ''
  return role .. mark .. (role == key_line.SLOT and origin or entry_id.sortable(origin))
end

-- For a job that may be about to be held, on a queue with priorities. Its stored state is the caller's to save.
function key_line.weigh(job)
  use('stored').load({ job }, context.stream)
  local priority = use('queue').limits.ordered and 0 or use('order').priority_of(job)
  priorities[job.origin], job.stored.line_priority = priority, priority ~= 0 and priority or nil
end

function key_line.add(name, role, origin)
  return call('ZADD', LINE .. name, '0', key_line.member(role, origin)) == 1
end

function key_line.remove(name, role, origin)
  return call('ZREM', LINE .. name, key_line.member(role, origin)) == 1
end

-- For a held job whose priority has changed.
function key_line.move(job)
  if key_line.remove(job.key, key_line.HELD, job.origin) then
    key_line.weigh(job)
    key_line.add(job.key, key_line.HELD, job.origin)
  end
end

function key_line.has(name, role, origin)
  return call('ZSCORE', LINE .. name, key_line.member(role, origin)) and true
end

function key_line.count(name, role)
  return call('ZLEXCOUNT', LINE .. name, '[' .. role, '(' .. role .. '~')
end

-- Jobs may have been held by priority before their keys became ordered. Those with a low one then count as first,
-- as those with a high one do. So each comes back to key_gate.lua, and is held again in its true place.
local function has_misplaced(name, role)
  return role == key_line.HELD and use('queue').is_sorted and use('queue').limits.ordered
    and call('ZLEXCOUNT', LINE .. name, '[' .. role .. 'z', '(' .. role .. '~') > 0
end

-- The origins of the first so many.
function key_line.first(name, role, most)
  local from = has_misplaced(name, role) and role .. 'z' or role
  local origins = call('ZRANGE', LINE .. name, '[' .. from, '(' .. role .. '~', 'BYLEX', 'LIMIT', '0', most)
  for i, member in ipairs(origins) do
    origins[i] = role == key_line.SLOT and string.sub(member, 2) or entry_id.unsorted(member)
  end
  return origins
end

function key_line.has_earlier(name, role, origin)
  return call('ZLEXCOUNT', LINE .. name, '[' .. role, '(' .. key_line.member(role, origin)) > 0
    or has_misplaced(name, role)
end

-- Brings `lines` up to date with these keys.
function key_line.index(names)
  local scores, empty = {}, {}
  for _, name in ipairs(names) do
    local is_readable, held = use('isolate').try(key_line.count, name, key_line.HELD)
    if is_readable and (held > 0 or call('EXISTS', LINE .. name) == 1) then
      scores[#scores + 1], scores[#scores + 2] = held, name
    else
      empty[#empty + 1] = name
    end
  end
  if scores[1] then
    call('ZADD', key_line.INDEX, unpack(scores))
    context.exists.lines = true
  end
  if empty[1] then
    call('ZREM', key_line.INDEX, unpack(empty))
  end
end

return key_line

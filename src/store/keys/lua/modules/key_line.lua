-- The sorted set `line:KEY` has the jobs of a key that is limited. Each is there once, in one of three roles:
--
--   SLOT    it has been let through, and is in the stream
--   HELD    it is parked until its turn
--   PLACE   it is somewhere else, and no later job may pass it. That counts only while per_key is 1.
--
-- The sorted set `lines` has the keys that have a line, by how many jobs are held in it.

local context, entry_id = use('context'), use('entry_id')
local call, LINE = redis.call, context.prefix .. 'line:'

local key_line = { PREFIX = LINE, INDEX = context.prefix .. 'lines', SLOT = 'a', HELD = 'h', PLACE = 'p' }

-- Slots need no order.
function key_line.member(role, origin)
  return role .. (role == key_line.SLOT and origin or entry_id.sortable(origin))
end

function key_line.add(name, role, origin)
  return call('ZADD', LINE .. name, '0', key_line.member(role, origin)) == 1
end

function key_line.remove(name, role, origin)
  return call('ZREM', LINE .. name, key_line.member(role, origin)) == 1
end

function key_line.has(name, role, origin)
  return call('ZSCORE', LINE .. name, key_line.member(role, origin)) and true
end

function key_line.count(name, role)
  return call('ZLEXCOUNT', LINE .. name, '[' .. role, '(' .. role .. '~')
end

-- The origins of the oldest so many.
function key_line.first(name, role, most)
  local origins = call('ZRANGE', LINE .. name, '[' .. role, '(' .. role .. '~', 'BYLEX', 'LIMIT', '0', most)
  for i, member in ipairs(origins) do
    origins[i] = role == key_line.SLOT and string.sub(member, 2) or entry_id.unsorted(member)
  end
  return origins
end

function key_line.has_earlier(name, role, origin)
  return call('ZLEXCOUNT', LINE .. name, '[' .. role, '(' .. key_line.member(role, origin)) > 0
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

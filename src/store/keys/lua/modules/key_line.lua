-- The jobs that are held behind a key, in their order. They are parked.
--
--   held:KEY    list of those that have not had their turn. One that has ended meanwhile stays
--               listed until its turn, since finding it would take a scan.
--   front:KEY   sorted set of those that go before them, by origin: they were let through and then
--               could not start, or were replayed on an ordered key
--   lines       sorted set of the keys, by the length of both

local context = use('context')
local call, PREFIX = redis.call, context.prefix

local key_line = { HELD = PREFIX .. 'held:', FRONT = PREFIX .. 'front:', LINES = PREFIX .. 'lines' }

function key_line.count(name, change)
  context.exists.lines = change > 0 or context.exists.lines
  if change ~= 0 and tonumber(call('ZINCRBY', key_line.LINES, change, name)) <= 0 then
    call('ZREM', key_line.LINES, name)
  end
end

-- A worker of the first release lets held jobs through without counting them, so this drops
-- those of the longest lines that are in fact empty. Gives whether it found any.
function key_line.forget_emptied(most)
  local has_found = false
  for _, name in ipairs(call('ZRANGE', key_line.LINES, 0, most - 1, 'REV')) do
    if call('EXISTS', key_line.HELD .. name, key_line.FRONT .. name) == 0 then
      has_found = call('ZREM', key_line.LINES, name) > 0
    end
  end
  return has_found
end

function key_line.put_in_front(name, origin)
  return call('ZADD', key_line.FRONT .. name, use('entry_id').score(origin), origin)
end

-- Takes the first origin out of the line. Gives nil if it is empty, and whether it came from the front.
function key_line.pop(name, has_front)
  local origin = has_front and call('ZRANGE', key_line.FRONT .. name, 0, 0)[1]
  if origin then
    call('ZREM', key_line.FRONT .. name, origin)
    return origin, true
  end
  return call('LPOP', key_line.HELD .. name), false
end

return key_line

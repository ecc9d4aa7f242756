-- The signals that have reached a job.
--
--   inbox:ORIGIN      sorted set of those that no wait has taken, by name and then by when they were added. A
--                     member is a key, a tab and the payload.
--   received:ORIGIN   hash from each signal's mark to its origin, which makes a repeat harmless. `bytes` is the
--                     size of the inbox, and `since` the time before which a mark may go.

local context, entry_id = use('context'), use('entry_id')
local call, PREFIX = redis.call, context.prefix

local inbox = {}

local MAX_BYTES = 67108864

-- What stands for a signal: its name and its own id, or else its origin.
function inbox.mark(name, id, origin)
  return id and name .. '\t' .. id or '\t' .. origin
end

-- The origin of the signal that has brought this mark.
function inbox.sender_of(origin, mark)
  return call('HGET', PREFIX .. 'received:' .. origin, mark)
end

function inbox.bytes(origin)
  return tonumber(call('HGET', PREFIX .. 'received:' .. origin, 'bytes')) or 0
end

-- A workflow that never ends must not keep its marks for ever.
local function forget_some(key)
  local since = tonumber(call('HGET', key, 'since'))
  local some = since and call('HRANDFIELD', key, 4, 'WITHVALUES') or {}
  for i = 1, #some, 2 do
    if string.find(some[i], '\t') and entry_id.time(some[i + 1]) < since then
      call('HDEL', key, some[i])
    end
  end
end

local function key_of(name, added_at, from)
  return name .. '\t' .. entry_id.sortable(added_at .. '-0') .. entry_id.sortable(from)
end

-- `signal` has name, from (its origin), added_at and mark. Gives false if there is no room.
function inbox.add(origin, signal, payload)
  local member = key_of(signal.name, signal.added_at, signal.from) .. '\t' .. payload
  if inbox.bytes(origin) + #member > MAX_BYTES then
    return false
  end
  use('stored').keep(origin, 'has_inbox', true)
  call('ZADD', PREFIX .. 'inbox:' .. origin, 0, member)
  call('HINCRBY', PREFIX .. 'received:' .. origin, 'bytes', #member)
  call('HSET', PREFIX .. 'received:' .. origin, signal.mark, signal.from)
  forget_some(PREFIX .. 'received:' .. origin)
  return true
end

function inbox.has(stream, origin, name)
  return call('ZLEXCOUNT', stream .. ':inbox:' .. origin, '[' .. name .. '\t', '(' .. name .. '\n') > 0
end

-- The first member that starts with these words.
local function first(stream, origin, start)
  return call('ZRANGE', stream .. ':inbox:' .. origin, '[' .. start .. '\t', '(' .. start .. '\n', 'BYLEX', 'LIMIT', 0,
    1)[1]
end

function inbox.oldest(stream, origin, name)
  local key, time, payload = string.match(first(stream, origin, name) or '', '^([^\t]*\t%u(%d+)[^\t]*)\t(.*)$')
  return key and { name = name, key = key, added_at = time + 0, payload = payload }
end

-- Gives whether it was there.
function inbox.take(origin, key)
  local member = first(context.stream, origin, key)
  if member then
    call('ZREM', PREFIX .. 'inbox:' .. origin, member)
    call('HINCRBY', PREFIX .. 'received:' .. origin, 'bytes', -#member)
  end
  return member ~= nil
end

-- The same for a signal without a delay, by its origin.
function inbox.withdraw(origin, name, from)
  return inbox.take(origin, key_of(name, string.match(from, '^%d+'), from))
end

-- For a workflow that continues as new.
function inbox.let_marks_go(origin)
  if call('EXISTS', PREFIX .. 'received:' .. origin) == 1 then
    call('HSET', PREFIX .. 'received:' .. origin, 'since', context.now - use('retention').dedup_ttl)
  end
end

-- Gives the signals of a job that is superseded to its successor.
function inbox.pass_on(origin, successor)
  use('stored').keep(successor, 'has_inbox', true)
  for _, member in ipairs(call('ZRANGE', PREFIX .. 'inbox:' .. origin, 0, -1)) do
    call('ZADD', PREFIX .. 'inbox:' .. successor, 0, member)
  end
  for field, value in pairs(use('tables').to_map(call('HGETALL', PREFIX .. 'received:' .. origin))) do
    call(field == 'bytes' and 'HINCRBY' or 'HSET', PREFIX .. 'received:' .. successor, field, value)
  end
end

-- For a job that has ended. A signal that is sent again is still known for a while.
function inbox.close(origin)
  call('DEL', PREFIX .. 'inbox:' .. origin)
  call('PEXPIRE', PREFIX .. 'received:' .. origin, use('retention').dedup_ttl)
end

return inbox

-- What a workflow has done so far. job/journal.rs describes the fields.
--
--   journal:ORIGIN    hash of its steps, its signals and the tallies of its children
--   children:ORIGIN   hash of its children (children.lua)
--   journals          hash: origin -> the bytes in those two
--
-- A child can end on another queue, so these functions take the stream of the workflow's queue.

local context = use('context')
local call = redis.call

-- job/journal.rs holds the same number.
local journal = { MAX_BYTES = 67108864 }

function journal.key(stream, origin)
  return stream .. ':journal:' .. origin
end

-- Gives nil if the job has no journal.
function journal.bytes(stream, origin)
  return tonumber(call('HGET', stream .. ':journals', origin))
end

function journal.grow(stream, origin, bytes)
  call('HINCRBY', stream .. ':journals', origin, bytes)
  context.exists.journals = nil
end

-- How many children a group has, and how many were added, have ended, are dead, and did not succeed.
function journal.tally(stream, origin, group)
  local text = call('HGET', journal.key(stream, origin), 'tally:' .. group) or '0 0 0 0 0'
  local size, added, ended, dead, failed = string.match(text, '^(%d+) (%d+) (%d+) (%d+) (%d+)')
  return { size = size + 0, added = added + 0, ended = ended + 0, dead = dead + 0, failed = failed + 0 }
end

function journal.save_tally(stream, origin, group, tally)
  local text = table.concat({ tally.size, tally.added, tally.ended, tally.dead, tally.failed }, ' ')
  call('HSET', journal.key(stream, origin), 'tally:' .. group, text)
end

-- Applies what a run has to write: `records`, each {field, value}, and `children` (children.lua). It
-- does no harm to apply the same twice.
function journal.write(origin, writes)
  local key, bytes = journal.key(context.stream, origin), 0
  for _, record in ipairs(writes.records) do
    bytes = bytes + call('HSETNX', key, record[1], record[2]) * (#record[1] + #record[2])
  end
  journal.grow(context.stream, origin, bytes)
  for _, children in ipairs(writes.children) do
    use('children').add(origin, children)
  end
end

-- Deletes a part of a journal that is no longer needed, and leaves a timer for the rest.
function journal.erase(origin)
  local key = journal.key(context.stream, origin)
  local is_done = use('children').abandon(origin)
  if is_done and call('HLEN', key) > 2000 then
    call('HDEL', key, unpack(call('HRANDFIELD', key, 2000)))
    is_done = false
  end
  if is_done then
    call('DEL', key)
  else
    use('timers').set('erase:' .. origin, context.now)
  end
end

-- For jobs of this queue that will never run again. Their unfinished children are cancelled.
function journal.discard(origins)
  local sizes = call('HMGET', context.prefix .. 'journals', unpack(origins))
  for i, origin in ipairs(origins) do
    if sizes[i] then
      call('HDEL', context.prefix .. 'journals', origin)
      call('ZREM', context.prefix .. 'suspended', origin)
      call('ZREM', context.prefix .. 'inquiries', origin)
      use('isolate').or_warn(origin, 'delete its journal', journal.erase, origin)
    end
  end
end

return journal

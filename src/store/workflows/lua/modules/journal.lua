-- What a workflow has done so far. job/workflow/journal.rs describes the fields that a run writes.
--
--   journal:ORIGIN    hash of its steps and the tallies of its children. It also has `bytes`, the size of both
--                     hashes; `generation` (workflow.lua); `waits`
--                     (suspension.lua); `off:SLOT` (children.lua); the cursors `inquired` and `cursor`; and
--                     `ended` (retiring.lua)
--   children:ORIGIN   hash of its children (children.lua)
--
-- A child can end on another queue, so these functions take the stream of the workflow's queue.

local context = use('context')
local call = redis.call

-- job/workflow/mod.rs holds the same number.
local journal = { MAX_BYTES = 67108864, CLEANED_UP = 'graph:cleaned_up' }

-- A journal of at most so many bytes is read at once.
local SMALL = 262144
local SOONEST_CHECK, LATEST_CHECK = 10000, 3600000

function journal.key(stream, origin)
  return stream .. ':journal:' .. origin
end

-- Gives nil if the job has no journal.
function journal.bytes(stream, origin)
  return tonumber(call('HGET', journal.key(stream, origin), 'bytes'))
end

function journal.grow(stream, origin, bytes)
  call('HINCRBY', journal.key(stream, origin), 'bytes', bytes)
end

-- Whether a workflow of this queue, or a dead one inside it, has run a graph's clean-up steps.
function journal.has_cleaned_up(origin)
  return call('HEXISTS', journal.key(context.stream, origin), journal.CLEANED_UP) == 1
end

-- For a job of this queue.
function journal.open(origin)
  if call('HSETNX', journal.key(context.stream, origin), 'bytes', '0') == 1 then
    use('stored').keep(origin, 'has_journal', true)
  end
end

-- Some fields and values of a journal of this queue, and the cursor to go on with.
function journal.read(origin, cursor)
  local key, found = journal.key(context.stream, origin), {}
  if cursor == '0' and (journal.bytes(context.stream, origin) or math.huge) <= SMALL then
    return cursor, call('HGETALL', key)
  end
  repeat
    local page = call('HSCAN', key, cursor, 'COUNT', 16)
    for _, text in ipairs(page[2]) do
      found[#found + 1], context.bytes = text, context.bytes + #text
    end
    cursor = page[1]
  until cursor == '0' or #found >= 8000 or context.bytes > context.max_bytes
  return cursor, found
end

-- A value without what only a replay needs.
function journal.outline(field, value)
  local kind = string.match(field, '^%a+')
  if kind == 'step' then
    return string.match(value, '^[%d,]* ?')
  elseif kind == 'done' or kind == 'failed' then
    return string.match(value, '^[^\n]*')
  end
  return kind == 'jobs' and '' or value
end

-- How many children a group has; how many were added, have ended, are dead, and did not succeed; and when the
-- last one ended.
function journal.tally(stream, origin, group)
  local text = call('HGET', journal.key(stream, origin), 'tally:' .. group) or '0 0 0 0 0'
  local size, added, ended, dead, failed, time = string.match(text, '^(%d+) (%d+) (%d+) (%d+) (%d+) ?(%d*)')
  return { size = size + 0, added = added + 0, ended = ended + 0, dead = dead + 0, failed = failed + 0,
    ended_at = tonumber(time) or 0 }
end

function journal.save_tally(stream, origin, group, tally)
  local text = string.format('%d %d %d %d %d %d', tally.size, tally.added, tally.ended, tally.dead, tally.failed,
    tally.ended_at)
  call('HSET', journal.key(stream, origin), 'tally:' .. group, text)
end

-- For child_checks.lua.
function journal.check_children_at(stream, origin, time)
  call('ZADD', stream .. ':timers', time, 'children:' .. origin)
end

-- The older a workflow is, the more rarely it asks.
function journal.plan_child_check(stream, origin)
  local age = context.now - use('entry_id').time(origin)
  local wait = math.min(math.max(math.floor(age / 4), SOONEST_CHECK), LATEST_CHECK)
  journal.check_children_at(stream, origin, context.now + wait)
end

return journal

-- What a workflow has done so far. job/journal.rs describes the fields.
--
--   journal:ORIGIN    hash of its steps, its signals and the tallies of its children; `bytes`, the size of
--                     both hashes; `begun`, once a run has written to it; and `ended`, while it is erased
--   children:ORIGIN   hash of its children (children.lua)
--
-- A child can end on another queue, so these functions take the stream of the workflow's queue.

local context = use('context')
local call = redis.call

-- job/journal.rs holds the same number.
local journal = { MAX_BYTES = 67108864 }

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

-- For a job of this queue.
function journal.open(origin)
  if call('HSETNX', journal.key(context.stream, origin), 'bytes', '0') == 1 then
    use('stored').keep(origin, 'has_journal', true)
  end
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

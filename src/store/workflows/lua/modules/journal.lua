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

local SOONEST_INQUIRY, LATEST_INQUIRY = 10000, 3600000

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

-- For inquiries.lua.
function journal.inquire_at(stream, origin, time)
  call('ZADD', stream .. ':inquiries', time, origin)
  call('ZADD', stream .. ':timers', 'LT', time, 'inquire:')
end

-- The older a workflow is, the more rarely it asks.
function journal.plan_inquiry(stream, origin)
  local age = context.now - use('entry_id').time(origin)
  local wait = math.min(math.max(math.floor(age / 4), SOONEST_INQUIRY), LATEST_INQUIRY)
  journal.inquire_at(stream, origin, context.now + wait)
end

return journal

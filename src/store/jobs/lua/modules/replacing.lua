-- Entries with ackline.debounce or ackline.replace. Such an entry takes the id, and the place, of a job that is
-- not running. That job is superseded: it ends without an outcome, and those who wait for it get its successor's.
--
-- A job that a worker has at that moment gets the note `replaced:ORIGIN`, and is superseded if it comes to wait again.
-- The sorted set `replaced` has each id's newest such entry, for as long as an older one may be pending.

local context, entry_id, place = use('context'), use('entry_id'), use('place')
local call, PREFIX = redis.call, context.prefix
local IDS, NOTES, NEWEST = PREFIX .. 'ids', PREFIX .. 'notes', PREFIX .. 'replaced'

local replacing = {}

-- As in job/replacement.rs.
local CATCH_UP = 500

-- For an entry that no worker has read yet.
function replacing.announce(job)
  call('HSETNX', IDS, job.id, job.origin)
  call('DEL', use('results').PREFIX .. job.id)
end

local function supersede(job)
  if job.reply_to then
    local successor = call('HGET', IDS, job.id)
    local has_ended = (not successor or successor == job.origin) and use('ids').last_outcome(job.id)
    use('ids').answer_duplicate(job.id, has_ended and 'ended' or 'unfinished', job.reply_to)
  end
  use('finish').all({
    state = 'superseded',
    entries = job.entry and { job.entry },
    origins = job.entry ~= job.origin and { job.origin } or nil,
    keys = job.key and { job.key },
    batches = job.batch and { job.batch },
  })
end

-- A batch's callback is not replaced, and neither is a workflow that has begun.
local function is_irreplaceable(job)
  return job.after_batch or use('entry').field(job, 'ackline.resumed')
    or job.record and use('record').attempts(job.record) > 0 and use('journal').bytes(context.stream, job.origin)
end

-- For a job that is about to wait. Gives true if it is superseded instead.
function replacing.supersede_if_replaced(job)
  if call('HEXISTS', NOTES, 'replaced:' .. job.origin) == 1 and not is_irreplaceable(job) then
    supersede(job)
    return true
  end
end

-- When the first of the entries came that a job stands for.
local function first_at(job)
  return tonumber(string.match(job.record or '', '"first_at":(%d+)'))
end

-- Gives when the holder's wait began, if its successor goes on with that.
local function displace(holder, max_wait)
  local row = holder.entry and use('group').row(holder.entry)
  local is_taken = row and (row[4] > 1 or not use('group').is_waiting_room(row[2]))
  local is_overdue = max_wait and (first_at(holder) or math.huge) + max_wait <= context.now
  if is_taken or is_irreplaceable(holder) then
    -- In a steady stream every run has a successor, so with max_wait each has to show its outcome.
    call('HSET', NOTES, 'replaced:' .. holder.origin, max_wait and '' or 'quietly')
    context.exists.notes = true
  elseif not is_overdue or call('ZSCORE', PREFIX .. 'scheduled', holder.origin) then
    supersede(holder)
    return first_at(holder)
  end
end

-- `job` is a valid entry that the caller holds, with the `due` and `new_record` that it is to wait with.
-- Gives false if it is superseded itself.
function replacing.replace(job, max_wait)
  local origin, score = call('HGET', IDS, job.id), entry_id.score(job.origin)
  local holder = origin and origin ~= job.origin and place.locate(origin)
  local is_stale = holder and not holder.replaces and entry_id.before(job.origin, holder.origin)
  if is_stale or (tonumber(call('ZSCORE', NEWEST, job.id)) or 0) > score then
    supersede(job)
    return false
  end
  call('ZADD', NEWEST, score, job.id)
  call('HSET', IDS, job.id, job.origin)
  call('DEL', use('results').PREFIX .. job.id)
  -- A holder that is itself a new replacement is dealt with by its own worker.
  local first = holder and not holder.replaces and displace(holder, max_wait)
    or math.max(entry_id.time(job.origin), context.now + math.min(CATCH_UP - (max_wait or math.huge), 0))
  job.due = math.min(job.due, first + (max_wait or math.huge))
  job.new_record = string.format('%s,"first_at":%d}', string.sub(job.new_record, 1, -2), first)
  return true
end

return replacing

-- Entries with ackline.debounce or ackline.replace. Such an entry takes the id, and the place, of a job that has
-- not started. That job is superseded: it ends without an outcome, and those who wait for it get its successor's.

local context, entry_id, place = use('context'), use('entry_id'), use('place')
local call, PREFIX = redis.call, context.prefix

local replacing = {}

-- For an entry that no worker has read yet.
function replacing.announce(job)
  call('HSETNX', PREFIX .. 'ids', job.id, job.origin)
  call('DEL', use('results').PREFIX .. job.id)
end

function replacing.supersede(job)
  if job.reply_to then
    use('replies').add_waiter(job.id, job.reply_to)
  end
  use('finish').all({
    state = 'superseded',
    entries = job.entry and { job.entry },
    origins = job.entry ~= job.origin and { job.origin } or nil,
    keys = job.key and { job.key },
    batches = job.batch and { job.batch },
  })
end

-- Whether a job was replaced while a worker had it, which had not decided yet whether to start it.
function replacing.was_replaced(job)
  return context.has_key('notes') and call('HDEL', PREFIX .. 'notes', 'replaced:' .. job.origin) == 1
end

-- When the first of the entries came that a job stands for.
local function first_at(job)
  return tonumber(string.match(job.record or '', '"first_at":(%d+)')) or entry_id.time(job.origin)
end

local function has_run(job)
  return job.after_batch or use('entry').field(job, 'ackline.resumed')
    or string.find(job.record or '', '"history":', 1, true)
end

-- Whether a worker has the job, or had it when it died.
local function is_taken(job)
  local row = job.entry and use('group').row(job.entry)
  return row and (row[4] > 1 or not use('group').is_waiting_room(row[2]))
end

-- `job` is a valid entry that the caller holds, with the `due` and `new_record` that it is to wait with.
-- Gives false if it is superseded itself.
function replacing.replace(job, max_wait)
  local origin, first = call('HGET', PREFIX .. 'ids', job.id), first_at(job)
  local holder = origin and origin ~= job.origin and place.locate(origin)
  if holder and holder.replaces and entry_id.before(holder.origin, job.origin) then
    -- Its own worker will find that it is the older one.
    first = first_at(holder)
  elseif holder and entry_id.before(job.origin, holder.origin) then
    replacing.supersede(job)
    return false
  elseif holder and not has_run(holder) then
    local is_overdue = holder.entry and max_wait and first_at(holder) + max_wait <= context.now
    if is_taken(holder) then
      call('HSET', PREFIX .. 'notes', 'replaced:' .. holder.origin, '')
      context.exists.notes = true
    elseif not is_overdue then
      first = first_at(holder)
      replacing.supersede(holder)
    end
  end
  call('HSET', PREFIX .. 'ids', job.id, job.origin)
  call('DEL', use('results').PREFIX .. job.id)
  job.due = math.min(job.due, first + (max_wait or math.huge))
  job.new_record = string.format('%s,"first_at":%d}', string.sub(job.new_record, 1, -2), first)
  return true
end

return replacing

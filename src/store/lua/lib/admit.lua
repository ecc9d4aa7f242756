-- A bare XADD runs no script, so what an enqueue script would do happens when an entry is read.

-- An entry with more values than this is invalid, and could not be added to the stream again.
local MAX_VALUES = 2004

local function is_plain(fields)
  for i = 1, #fields, 2 do
    if role_of(fields[i]) then
      return false
    end
  end
  return true
end

local function drop_duplicate(job, original)
  if job.reply_to then
    answer_duplicate(job.id, original, job.reply_to, input.keep.result_ttl)
  end
  if job.batch then
    leave_batch(job.batch, job.origin)
  end
  count('duplicates')
  remove(job.entry)
end

-- `marks` holds the ids that were cancelled before they were seen, each with the newest entry then.
local function is_marked(job)
  local boundary = in_use('marks') and call('HGET', key('marks'), job.id)
  return boundary and not entry_before(boundary, job.entry)
end

-- Gives an entry that is read for the first time its id, or else drops it.
local function admit_id(job)
  local claimed, original = claim_id(job)
  if not claimed then
    drop_duplicate(job, original)
  end
  return claimed
end

-- What happens once in a job's life, when the producer's own entry is read.
local function admit_new(job)
  if job.named and not admit_id(job) then
    return false
  end
  if job.batch then
    join_batch(job)
  end
  if job.named and is_marked(job) then
    return finish_cancelled(job)
  end
  return true
end

-- Says whether an entry that has just been read goes to the worker. If not, it has been dealt with.
local function admit(entry, fields)
  if is_plain(fields) then
    return true
  end
  local job = describe(entry, fields)
  if not job.record and not admit_new(job) then
    return false
  end
  if job.named and job.record then
    call('HSETNX', key('ids'), job.id, job.origin)
  end
  return not (job.key and flow().per_key and #fields <= MAX_VALUES) or take_key_slot(job)
end

-- A bare XADD runs no script, so what an enqueue script would do happens when an entry is read: it
-- gets its id or is dropped as a duplicate, joins its batch, and takes its turn behind its key.
--
-- That has to happen in the stream's order, whoever read the entry. A worker that reads directly
-- (direct.lua) starts only the entries that need none of it, and hands back the others. So before an
-- entry is admitted, so are the pending ones between it and the cursor `admitted` of `state`. It does no
-- harm to admit one twice.

local context, entry, entry_id = use('context'), use('entry'), use('entry_id')
local call, STATE = redis.call, context.prefix .. 'state'

local admission = {}

local CATCH_UP_PAGE = 500

-- An entry with more values than this is invalid, and could not be added to the stream again.
local MAX_VALUES = 2004

local function leave_duplicate(job)
  if job.reply_to then
    use('ids').answer_duplicate(job.id, job.duplicate_of, job.reply_to, use('retention').result_ttl)
  end
  if job.batch then
    use('batches').leave(job.batch, job.origin)
  end
end

function admission.drop_duplicates(jobs)
  for _, job in ipairs(jobs) do
    use('isolate').or_warn(job.id, 'answer its duplicate', leave_duplicate, job)
    job.is_gone = true
  end
  use('isolate').or_warn(jobs[1].id, 'note its duplicate', use('duplicates').remember, jobs)
  use('place').remove(jobs)
  context.count('duplicates', #jobs)
end

local function join_batch(job)
  local joined, reason = use('isolate').try(use('batches').join, job)
  job.fault = not joined and 'it cannot join its batch: ' .. reason or nil
end

-- Ends an entry that has not been admitted. Entries with its id are its duplicates only up to
-- `boundary`, and a later one may have taken that id already.
function admission.finish_unadmitted(job, how, boundary)
  local holder
  if job.id ~= job.origin then
    job.duplicate_of, holder = use('ids').original_of(job)
  end
  if job.duplicate_of then
    return admission.drop_duplicates({ job })
  end
  if job.batch then
    join_batch(job)
  end
  how.boundary = boundary
  how.is_superseded = holder and entry_id.before(boundary or job.origin, holder)
  use('endings').finish(job, how)
  job.is_gone = true
end

-- `marks` holds the ids that were cancelled before they were seen, each with the newest entry then.
local function without_marked(jobs)
  local others = {}
  for _, job in ipairs(jobs) do
    local mark = call('HGET', context.prefix .. 'marks', job.id)
    if mark and not entry_id.before(mark, job.entry) then
      admission.finish_unadmitted(job, use('endings').cancellation(), mark)
    else
      others[#others + 1] = job
    end
  end
  return others
end

local function admit_ids_and_batches(jobs)
  local named, duplicates = {}, {}
  for i = 1, #jobs do
    local job = jobs[i]
    if job.id ~= job.origin and job.record then
      call('HSETNX', context.prefix .. 'ids', job.id, job.origin)
    elseif job.id ~= job.origin then
      named[#named + 1] = job
    end
  end
  named = named[1] and context.has_key('marks') and without_marked(named) or named
  if named[1] then
    use('ids').claim(named)
  end
  for i = 1, #jobs do
    local job = jobs[i]
    if job.duplicate_of and not job.is_gone then
      duplicates[#duplicates + 1] = job
    elseif job.batch and not job.record and not job.is_gone then
      join_batch(job)
    end
  end
  if duplicates[1] then
    admission.drop_duplicates(duplicates)
  end
end

local function admit_keys(jobs)
  local keyed = {}
  for i = 1, #jobs do
    local job = jobs[i]
    if job.key and not job.is_gone and not job.fault and not job.replaces and #job.fields <= MAX_VALUES then
      keyed[#keyed + 1] = job
    end
  end
  if keyed[1] then
    use('key_limit').admit(keyed)
  end
end

local function bury_faulty(jobs)
  for i = 1, #jobs do
    local job = jobs[i]
    if job.fault and not job.is_gone then
      use('endings').finish(job, { state = 'dead', reason = job.fault })
    end
    if job.fault or job.is_held then
      job.is_gone = true
    end
  end
end

-- Admits the pending entries after the cursor, up to the XPENDING bound `up_to`. Gives whether it got
-- that far, and the cursor, which is false on a queue that no worker has read directly.
function admission.catch_up(up_to)
  local cursor = call('HGET', STATE, 'admitted')
  local rows = cursor and use('group').pending('(' .. cursor, up_to, CATCH_UP_PAGE) or {}
  local jobs, done, limit = {}, 0, context.bytes + context.max_bytes
  while done < #rows and context.bytes < limit do
    done = done + 1
    cursor = rows[done][1]
    jobs[#jobs + 1] = entry.read(cursor)
  end
  if done > 0 then
    admit_ids_and_batches(jobs)
    bury_faulty(jobs)
    call('HSET', STATE, 'admitted', cursor)
  end
  return done == #rows and done < CATCH_UP_PAGE, cursor
end

-- The entry up to which all have been admitted, and whether that is all that there are.
function admission.position()
  local is_complete, cursor = admission.catch_up('+')
  if not is_complete then
    return cursor, false
  end
  return use('group').last_read(), not use('backlog').has_unread()
end

-- Admits entries that this call has taken, given in their order. Those that are not to run get
-- `is_gone`. Gives false if earlier entries have to be admitted first, and that takes another call.
function admission.admit(jobs, were_handed_back)
  local last = jobs[#jobs].entry
  if were_handed_back then
    if not admission.catch_up(last) then
      return false
    end
    for _, job in ipairs(jobs) do
      job.is_gone = not use('group').row(job.entry)
    end
  else
    local is_complete, cursor = admission.catch_up('(' .. jobs[1].entry)
    if not is_complete then
      return false
    end
    admit_ids_and_batches(jobs)
    if cursor then
      call('HSET', STATE, 'admitted', last)
    end
  end
  if use('state').limits_keys then
    admit_keys(jobs)
  end
  bury_faulty(jobs)
  return true
end

return admission

-- Cancels a job, in whatever state it is.
--
-- Inputs  id; keep, for a queue that no worker has served yet; forget, to leave no outcome and to
--         leave a running job alone
-- Reply   {'cancelled'}; {'stopping'} if it is running; {'marked'} if it may be an entry that has
--         not been read; {'ended', outcome}; or {'unknown'}

input.keep = saved_keep()

local job = find(input.id)
if not job and input.forget then
  return { 'unknown' }
end

if not job then
  local newest, outcome = tail(), last_outcome(input.id)
  local boundary = ending_of(input.id) or '0-0'
  -- Only an unread entry that would not be dropped as a duplicate needs a mark.
  if not is_full_entry_id(input.id) and entry_before(last_read(), newest) and entry_before(boundary, newest) then
    call('HSET', key('marks'), input.id, newest)
    return { 'marked' }
  end
  return outcome and { 'ended', outcome } or { 'unknown' }
end

local row = job.entry and (if_grouped('XPENDING', STREAM, GROUP, job.entry, job.entry, 1) or {})[1]
if row and not is_waiting_room(row[2]) then
  if not input.forget then
    call('HSET', key('cancels'), job.origin, job.entry)
  end
  return { 'stopping' }
end

-- An unread entry that does not have its id yet may be a duplicate, and then only has to go. If it is
-- not, its ending must not make duplicates of other unread entries, one of which may be the original.
local holder = call('HGET', key('ids'), job.id)
if job.named and not job.record and not row and holder ~= job.origin then
  local is_taken = holder and locate(holder)
  if is_taken then
    drop_duplicate(job, 'unfinished')
  end
  if is_taken or not admit_id(job) then
    flush()
    return { 'cancelled' }
  end
  call('HDEL', key('ids'), job.id)
  job.named = false
end

-- No worker has read it, so its batch does not know of it yet.
if job.batch and not job.record and not row then
  join_batch(job)
end
finish_cancelled(job)
if input.forget then
  call('DEL', result_key(job.id))
end
flush()
return { 'cancelled' }

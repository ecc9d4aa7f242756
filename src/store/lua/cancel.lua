-- Cancels a job, in whatever state it is.
--
-- Inputs  id; keep, for a queue that no worker has served yet
-- Reply   {'cancelled'}; {'stopping'} if it is running; {'marked'} if it may be an entry that has
--         not been read; {'ended', outcome}; {'named', its own id}; or {'unknown'}

local saved = call('HGET', key('state'), 'keep')
input.keep = saved and cjson.decode(saved) or input.keep

local job = find(input.id)
if job and job.id ~= input.id then
  return { 'named', job.id }
end

if not job then
  local newest, is_named = tail(), not is_full_entry_id(input.id)
  if is_named and entry_before(last_read(), newest) then
    call('HSET', key('marks'), input.id, newest)
  end
  local outcome = last_outcome(input.id)
  if outcome then
    return { 'ended', outcome }
  end
  return { call('HEXISTS', key('marks'), input.id) == 1 and 'marked' or 'unknown' }
end

local row = job.entry and (if_grouped('XPENDING', STREAM, GROUP, job.entry, job.entry, 1) or {})[1]
if row and not is_waiting_room(row[2]) then
  call('HSET', key('cancels'), job.origin, job.entry)
  return { 'stopping' }
end

-- No worker has read it, so its batch does not know of it yet.
if job.batch and not job.record and not row then
  join_batch(job)
end
finish_cancelled(job)
flush()
return { 'cancelled' }

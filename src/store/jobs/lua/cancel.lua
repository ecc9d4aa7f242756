-- Cancels a job, in whatever state it is.
--
-- Inputs  id; forget, to leave no outcome and to
--         leave a running job alone
-- Reply   {'cancelled'}; {'stopping'} if it is running; {'marked'} if it may be an entry that has
--         not been read; {'ended', outcome}; or {'unknown'}

local context, entry_id = use('context'), use('entry_id')
local call, input = redis.call, context.input

local position, is_end = use('admission').position()
local job = use('place').find(input.id)

if job then
  local how = use('endings').cancellation()
  if not use('withdraw').finish(job, position, how) then
    if not input.forget then
      call('HSET', context.prefix .. 'cancels', job.origin, job.entry)
    end
    return { 'stopping' }
  end
  if input.forget and not job.duplicate_of and not how.is_superseded then
    call('DEL', use('results').PREFIX .. job.id, use('archive').PREFIX .. job.id)
  end
  if not is_end and not input.forget and input.id ~= job.origin then
    -- An entry that has not been read may be its replacement.
    call('HSET', context.prefix .. 'marks', job.id, use('backlog').last_added())
  end
  return { 'cancelled' }
elseif input.forget then
  return { 'unknown' }
end

if not is_end and not entry_id.is_reserved(input.id) then
  local newest = use('backlog').last_added()
  -- Only an entry that would not be dropped as a duplicate needs a mark.
  if entry_id.before(use('ids').ending_of(input.id) or '0-0', newest) then
    call('HSET', context.prefix .. 'marks', input.id, newest)
    return { 'marked' }
  end
end
local outcome = use('ids').last_outcome(input.id)
return outcome and { 'ended', outcome } or { 'unknown' }

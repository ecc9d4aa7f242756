-- Ending a job from outside, wherever it waits.

local context, admission, group = use('context'), use('admission'), use('group')

local withdraw = {}

-- Gives false if the job is running. `position` is that of admission.lua, and `how` is for endings.lua.
function withdraw.finish(job, position, how)
  local row = job.entry and group.row(job.entry)
  if row and not group.is_waiting_room(row[2]) then
    return false
  end
  if job.record or not use('entry_id').before(position, job.entry) then
    use('endings').finish(job, how)
  elseif redis.call('HGET', context.prefix .. 'ids', job.id) == job.origin then
    -- The client has claimed its id, so only its batch does not know of it yet.
    admission.finish_unadmitted(job, how, use('backlog').last_added())
  else
    -- It must not make duplicates of other unread entries, one of which may be the original.
    admission.finish_unadmitted(job, how, false)
  end
  return true
end

return withdraw

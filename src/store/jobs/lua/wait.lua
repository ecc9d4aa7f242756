-- Gives a job's outcome, or arranges for it to be sent to a reply stream.
--
-- Inputs  id, waiter; unread_to, from an earlier reply
-- Reply   {'ended', outcome}; {'waiting', unread_to}; {'named', the job's id} if the id is the entry
--         id of a job that has its own; or {'gone'} if it is an entry id of which nothing is left

local context, entry_id, place = use('context'), use('entry_id'), use('place')
local id, unread_to = context.input.id, context.input.unread_to

local function is_unfinished()
  local origin = redis.call('HGET', context.prefix .. 'ids', id)
  return origin and place.is_unfinished(origin)
end

local job = entry_id.is_valid(id) and place.find(id)
if job and job.id ~= id then
  return { 'named', job.id }
end
if not job and not is_unfinished() then
  local outcome = use('ids').last_outcome(id)
  if outcome then
    return { 'ended', outcome }
  end
  local dead = use('dead').with_id(id)
  if entry_id.is_reserved(id) then
    return dead and { 'ended', dead[2][6] } or { 'gone' }
  end
  if dead then
    -- A dead job is the answer only once it is sure that no entry in the stream has taken its id.
    local position, is_end = use('admission').position()
    unread_to = unread_to == '0-0' and use('backlog').last_added() or unread_to
    if (is_end or not entry_id.before(position, unread_to)) and not is_unfinished() then
      return { 'ended', dead[2][6] }
    end
  end
end
use('replies').add_waiter(id, context.input.waiter)
return { 'waiting', unread_to }

-- Gives a job's outcome, or arranges for it to be sent to a reply stream.
--
-- Inputs  id, waiter; unread_to, from an earlier reply
-- Reply   {'ended', outcome}; {'waiting', unread_to}; {'named', the job's id} if the id is the entry
--         id of a job that has its own; or {'gone'} if it is an entry id of which nothing is left

local job = find(input.id)
if job and job.id ~= input.id then
  return { 'named', job.id }
end
local unread_to = input.unread_to or '0-0'
if not job then
  local outcome = last_outcome(input.id)
  if outcome then
    return { 'ended', outcome }
  end
  local dead = dead_with_id(input.id)
  if is_full_entry_id(input.id) then
    return dead and { 'ended', dead[2][6] } or { 'gone' }
  end
  -- A dead job is the answer only once it is sure that no entry in the stream has taken its id.
  unread_to = unread_to == '0-0' and dead and tail() or unread_to
  if dead and not entry_before(last_read(), unread_to) then
    return { 'ended', dead[2][6] }
  end
end
add_waiter(input.id, input.waiter)
return { 'waiting', unread_to }

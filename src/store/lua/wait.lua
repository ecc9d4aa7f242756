-- Gives a job's outcome, or arranges for it to be sent to a reply stream.
--
-- Inputs  id, waiter
-- Reply   {'ended', outcome}, {'waiting'}, {'named', the job's id} if the id is the entry id of a
--         job that has its own, or {'gone'} if it is an entry id of which nothing is left

local job = find(input.id)
if job and job.id ~= input.id then
  return { 'named', job.id }
end
if not job then
  local outcome = last_outcome(input.id)
  if outcome then
    return { 'ended', outcome }
  end
  -- Any other id may belong to an entry that no worker has reached.
  if string.sub(input.id, 14, 14) == '-' and is_entry_id(input.id) then
    local dead = dead_with_id(input.id, 1)[1]
    return dead and { 'ended', dead[2][6] } or { 'gone' }
  end
end
add_waiter(input.id, input.waiter)
return { 'waiting' }

-- Says where a job is.
--
-- Inputs  id
-- Reply   {place, entry or origin, fields, outcome, due, worker, deliveries, progress}, where place
--         is 'scheduled', 'held', 'waiting', 'running', 'ended', 'dead' or 'unknown'

local job = find(input.id)
if not job then
  local outcome, dead = call('GET', result_key(input.id)), dead_with_id(input.id)
  if dead and (not outcome or outcome == dead[2][6]) then
    return { 'dead', dead[1], dead[2], false, false, false, 0, false }
  end
  outcome = outcome or last_outcome(input.id)
  return { outcome and 'ended' or 'unknown', '0-0', {}, outcome or false, false, false, 0, false }
end

if not job.entry then
  local due = tonumber(call('ZSCORE', key('scheduled'), job.origin))
  return { due and 'scheduled' or 'held', job.origin, job.fields, false, due or false, false, 0, false }
end

local row = (if_grouped('XPENDING', STREAM, GROUP, job.entry, job.entry, 1) or {})[1]
if row and not is_waiting_room(row[2]) then
  local progress = call('HGET', key('notes'), 'progress:' .. job.origin)
  return { 'running', job.entry, job.fields, false, false, row[2], row[4], progress }
end
return { 'waiting', job.entry, job.fields, false, false, false, row and row[4] or 0, false }

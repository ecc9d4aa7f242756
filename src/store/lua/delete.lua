-- Deletes what is kept of a job that has ended: its outcome, and the dead jobs with its id.
--
-- Inputs  id
-- Reply   1 if there was anything

local deleted = call('DEL', result_key(input.id))
for _, dead in ipairs(dead_with_id(input.id, 20)) do
  forget_dead(dead)
  count('dead_purged')
  deleted = 1
end
flush()
return deleted

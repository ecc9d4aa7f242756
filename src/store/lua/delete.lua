-- Deletes what is kept of a job that has ended. Other jobs that have had its id are left alone.
--
-- Inputs  id; dead, if the id is a dead job's origin
-- Reply   nothing

local dead = input.dead and dead_with_id(input.id)
if dead then
  forget_dead(dead)
  count('dead_purged')
  flush()
end
local result = result_key(dead and dead[2][2] or input.id)
if not input.dead or dead and call('GET', result) == dead[2][6] then
  call('DEL', result)
end

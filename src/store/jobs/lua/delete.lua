-- Deletes what is kept of a job that has ended. Other jobs that have had its id are left alone.
--
-- Inputs  id; dead, if the id is a dead job's origin
-- Reply   nothing

local context, dead = use('context'), use('dead')
local input = context.input

local entry = input.dead and dead.with_id(input.id)
if entry then
  dead.forget(entry)
  context.count('dead_purged')
end
local id = entry and entry[2][2] or input.id
local result = use('results').PREFIX .. id
if not input.dead or entry and redis.call('GET', result) == entry[2][6] then
  redis.call('DEL', result, use('archive').PREFIX .. id)
end

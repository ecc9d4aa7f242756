-- Deletes what is kept of a job that has ended. Other jobs that have had its id are left alone.
--
-- Inputs  id; dead, if the id is a dead job's origin
-- Reply   nothing

local context, dead = use('context'), use('dead')
local input, names = context.input, { context.input.id }

local entry = input.dead and dead.find(input.id)
if entry then
  dead.purge(entry)
  context.count('dead_purged')
  local outcome = redis.call('GET', use('results').PREFIX .. entry[2][2])
  use('ids').forget_ending(entry[2][2], entry[2][4])
  names[2] = outcome and dead.has_outcome(entry, outcome) and entry[2][2] or nil
end
use('archive').delete_journal(not input.dead and use('ids').get(input.id).last or input.id)
for _, name in ipairs(names) do
  redis.call('DEL', use('results').PREFIX .. name, use('archive').PREFIX .. name)
end

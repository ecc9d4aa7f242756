-- Deletes what is kept of a job that has ended. Other jobs that have had its id are left alone.
--
-- Inputs  id; dead, if the id is a dead job's origin; entry, to delete only the outcome of that job;
--         frees_id, to have a success make no more duplicates
-- Reply   whether it was that job

local context, dead, ids, results = use('context'), use('dead'), use('ids'), use('results')
local input, names = context.input, { context.input.id }

local own = not input.dead and ids.get(input.id) or {}
if input.entry and not use('outcome').is_of(ids.last_outcome(input.id), input.entry) then
  return 0
end
local entry = input.dead and dead.find(input.id)
if entry then
  dead.purge(entry)
  context.count('dead_purged')
  local outcome = redis.call('GET', results.PREFIX .. entry[2][2])
  ids.forget_ending(entry[2][2], entry[2][4])
  names[2] = outcome and dead.has_outcome(entry, outcome) and entry[2][2] or nil
end
use('archive').delete_journal(own.last or input.id)
if own.ended and (input.frees_id or not string.find(own.ended, '^succeeded')) then
  -- The entries that were added before now stay duplicates.
  if own.boundary and use('entry_id').before(use('backlog').last_added(), own.boundary) then
    own.boundary = use('backlog').last_added()
  end
  ids.forget_ending(input.id, own.last)
end
for _, name in ipairs(names) do
  use('expiries').delete('results', results.PREFIX, name)
  use('expiries').delete('history', use('archive').PREFIX, name)
end
return 1

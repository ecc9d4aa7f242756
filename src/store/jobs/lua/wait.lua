-- Says how a job stands, without reading its payload, and arranges for its outcome to be sent to a reply stream.
--
-- Inputs  id and entry (names.lua); waiter, unless the caller only asks
-- Reply   {'ended', outcome}; {state, origin, progress}; {'unknown'} if no job has had the id; {'gone'} if
--         nothing is left of the job; or BEHIND. The ticket of a wait is the origin, or else the id.

local context, entry_id, ids, names = use('context'), use('entry_id'), use('ids'), use('names')
local input = context.input
local id = input.id

if not entry_id.is_reserved(id) and not use('admission').catch_up(input.entry or '+') then
  return use('admission').BEHIND
end

local origin = names.origin(id, input.entry, ids.newest)
local state = origin and use('find').state(origin, use('backlog').has_entry)
if state and state ~= 'dead' then
  if input.waiter then
    use('waiters').add(id, origin, origin, input.waiter)
  end
  return { state, origin, state == 'running' and redis.call('HGET', context.prefix .. 'notes', 'progress:' .. origin) }
end

local outcome = names.outcome(id, input.entry)
local dead = not outcome and use('dead').find(input.entry or id)
if outcome or dead then
  return { 'ended', outcome or dead[2][6] }
elseif input.entry or entry_id.is_reserved(id) then
  return { 'gone' }
elseif input.waiter then
  use('waiters').add(id, nil, id, input.waiter)
end
return { 'unknown' }

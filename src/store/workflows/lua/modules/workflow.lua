-- Writing and deleting the journals of this queue's workflows, together with their children.

local context, journal = use('context'), use('journal')
local call = redis.call

local workflow = {}

-- Applies what a run has to write: `records`, each {field, value}, and `children` (children.lua). It
-- does no harm to apply the same twice.
function workflow.write(origin, writes)
  local key, bytes = journal.key(context.stream, origin), 0
  journal.open(origin)
  call('HSET', key, 'begun', '')
  for _, record in ipairs(writes.records) do
    bytes = bytes + call('HSETNX', key, record[1], record[2]) * (#record[1] + #record[2])
  end
  journal.grow(context.stream, origin, bytes)
  for _, children in ipairs(writes.children) do
    use('children').add(origin, children)
  end
end

-- Deletes a part of a journal that is no longer needed, and leaves a timer for the rest.
function workflow.erase(origin)
  local key = journal.key(context.stream, origin)
  local is_done = use('children').abandon(origin)
  if is_done and call('HLEN', key) > 2000 then
    call('HDEL', key, unpack(call('HRANDFIELD', key, 2000)))
    is_done = false
  end
  if is_done then
    call('DEL', key)
  else
    use('timers').set('erase:' .. origin, context.now)
  end
end

-- For a job of this queue that will never run again. Its unfinished children are cancelled.
function workflow.discard(origin, has_succeeded)
  call('ZREM', use('timers').KEY, 'children:' .. origin, 'check:' .. origin)
  use('isolate').or_warn(origin, 'delete its journal', function()
    call('HDEL', journal.key(context.stream, origin), 'bytes')
    call('HSET', journal.key(context.stream, origin), 'ended', has_succeeded and 'succeeded' or 'called off')
    workflow.erase(origin)
  end)
end

return workflow

-- Writing the journals of this queue's workflows.

local context, journal = use('context'), use('journal')
local call = redis.call

local workflow = {}

-- Applies what a run has to write (job/workflow/sync.rs). `children` are as children.lua takes them.
function workflow.write(origin, writes, may_add_children)
  local key, bytes = journal.key(context.stream, origin), 0
  journal.open(origin)
  for _, pair in ipairs(writes.fields) do
    if call('HSETNX', key, pair[1], pair[2]) == 1 then
      bytes = bytes + #pair[1] + #pair[2]
    else
      bytes = bytes + #pair[2] - #call('HGET', key, pair[1])
      call('HSET', key, pair[1], pair[2])
    end
  end
  journal.grow(context.stream, origin, bytes)
  for _, signal in ipairs(writes.taken) do
    use('inbox').take(origin, signal)
  end
  for _, pin in ipairs(writes.pins) do
    call('HSET', key, 'pinned:' .. pin[1], '')
  end
  if writes.called_off[1] then
    use('children').call_off_slots(origin, writes.called_off)
  end
  for _, report in ipairs(writes.retried[1] and use('children').retry(origin, writes.retried) or {}) do
    use('reports').apply(context.stream, report)
  end
  for _, children in ipairs(may_add_children and writes.children or {}) do
    use('children').add(origin, children)
  end
end

-- Deletes a portion of a journal, and calls off its children. Gives whether nothing is left.
function workflow.erase(origin)
  local key, children = journal.key(context.stream, origin), use('children')
  children.call_off_all(origin, '0', function() end)
  if call('EXISTS', children.key(context.stream, origin)) == 1 then
    return false
  elseif call('HLEN', key) > 2000 then
    call('HDEL', key, unpack(call('HRANDFIELD', key, 2000)))
    return false
  end
  call('DEL', key)
  return true
end

-- The first run after a workflow has continued as new empties its journal. Gives whether that is done.
function workflow.start_afresh(origin, generation)
  local key = journal.key(context.stream, origin)
  if tonumber(call('HGET', key, 'generation')) == generation then
    return true
  elseif not workflow.erase(origin) then
    return false
  end
  use('inbox').let_marks_go(origin)
  call('HSET', key, 'bytes', 0, 'generation', generation)
  return true
end

return workflow

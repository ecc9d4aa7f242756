-- Writing the journals of this queue's workflows.

local context, journal = use('context'), use('journal')
local call = redis.call

local workflow = {}

-- This field tells a worker that the job has a journal to read.
local MARK = 'ackline.resumed'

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

-- `new_fields` has names and values. One that is empty only removes the old field.
local function replace_fields(job, new_fields)
  local fields, is_new, first = {}, {}, use('entry').first_given(job)
  for i = 1, #new_fields, 2 do
    is_new[string.lower(new_fields[i])] = true
  end
  for i = 1, #job.fields, 2 do
    if i < first or not is_new[string.lower(job.fields[i])] then
      fields[#fields + 1], fields[#fields + 2] = job.fields[i], job.fields[i + 1]
    end
  end
  for i = 1, #new_fields, 2 do
    if new_fields[i + 1] ~= '' then
      fields[#fields + 1], fields[#fields + 2] = new_fields[i], new_fields[i + 1]
    end
  end
  job.fields, job.clears_checkpoint = fields, true
end

-- For a running job that is about to be suspended. `how` has: writes (workflow.lua); waits; wake_at; mark; and,
-- if it continues as new, the first and the last argument of its new fields.
function workflow.prepare_suspension(job, how)
  local is_cancelled = context.has_key('requests') and use('requests').is_cancelled(job.origin)
  workflow.write(job.origin, how.writes, not is_cancelled)
  if how.new_fields and is_cancelled then
    -- It has to clean up with the payload and the idempotency key that it had.
    job.new_record = nil
  elseif how.new_fields then
    replace_fields(job, { unpack(ARGV, unpack(how.new_fields)) })
  end
  call('HSET', journal.key(context.stream, job.origin), 'waits', table.concat(how.waits, '\n'))
  if not use('entry').field(job, MARK) then
    table.insert(job.fields, MARK)
    table.insert(job.fields, how.mark)
  end
  job.due, job.stored = how.wake_at or use('timers').NEVER, use('stored').get(job.origin)
end

-- The first run after a workflow has continued as new empties its journal. Gives whether that is done.
function workflow.start_afresh(origin, generation)
  local key = journal.key(context.stream, origin)
  if tonumber(call('HGET', key, 'generation')) == generation then
    return true
  elseif not use('retiring').erase(origin) then
    return false
  end
  use('inbox').let_marks_go(origin)
  call('HSET', key, 'bytes', 0, 'generation', generation)
  return true
end

return workflow

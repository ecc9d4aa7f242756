-- The job that tells of another's death. It is added by the script that records that death, so there is
-- exactly one. It has the field `ackline.on_dead`, as do its follow-ups, and such a job tells of nothing.

local on_dead = {}

-- Adds the job that `target` describes, with a type and perhaps a queue.
function on_dead.add(target, key, payload)
  local queue = use('stream').queue()
  local fields = { 'type', target.type, 'key', key, 'ackline.on_dead', queue, 'payload', payload }
  -- Where Redis refuses the other queue, the job waits until that has been mended.
  local to, messages = target.queue or queue, use('messages')
  if not messages.try_directly(to, messages.add_jobs, { fields }) then
    messages.post(to, { kind = 'notice', fields = fields })
  end
end

-- `payload` is the dead job's, as a member of a JSON object.
function on_dead.notify(job, outcome, payload)
  if use('entry').field(job, 'ackline.on_dead') then
    return
  end
  local limits = use('queue').limits
  local report = '{"queue":"' .. use('stream').queue() .. '",' .. (payload and payload .. ',' or '')
    .. string.sub(outcome, 2)
  -- The news must not wait behind the very job that it is about.
  local is_blocked = limits.block_on_dead and (limits.on_dead.queue or use('stream').queue()) == use('stream').queue()
  on_dead.add(limits.on_dead, not is_blocked and job.key or '', report)
end

return on_dead

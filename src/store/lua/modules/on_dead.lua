-- The job that tells of another's death. It is added by the script that records that death, so there is
-- exactly one. It has the field `ackline.on_dead`, as do its follow-ups, and such a job tells of nothing.

local context, handoff = use('context'), use('handoff')

local on_dead = {}

-- `payload` is the dead job's, as a member of a JSON object.
function on_dead.notify(job, outcome, payload)
  if use('entry').field(job, 'ackline.on_dead') then
    return
  end
  local target, queue = use('state').limits.on_dead, use('stream').queue()
  local report = string.format('{"queue":"%s","entry_id":"%s",', queue, job.origin)
    .. (payload and payload .. ',' or '') .. string.sub(outcome, 2)
  local fields = { 'type', target.type, 'key', job.key or '', 'ackline.on_dead', queue, 'payload', report }
  -- Where Redis refuses the other queue, the job waits in the outbox until that has been mended.
  local to = target.queue or queue
  if context.input.cluster or not use('isolate').try(handoff.add, to, fields) then
    handoff.add(to, fields, true)
  end
end

return on_dead

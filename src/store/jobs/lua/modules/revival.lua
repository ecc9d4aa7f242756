-- Retrying a dead job.

local context, dead = use('context'), use('dead')
local call = redis.call

local revival = {}

-- `job` is what dead.revive makes of the entry.
function revival.obstacle(entry, job)
  if #entry[2] == dead.HEADER + 2 and entry[2][dead.HEADER + 1] == '_packed' then
    return 'it has too many fields to be a job'
  elseif #entry[2] == dead.HEADER then
    return 'its entry was deleted from outside while it ran'
  elseif job.stored.is_overtaken then
    return 'a later job with the same id has overtaken it'
  elseif job.stored.is_called_off then
    return 'its workflow has given up on it'
  elseif job.id ~= job.origin then
    local ids = use('ids')
    local own = ids.get(job.id)
    if use('claims').forget_deleted(job.id) then
      ids.save({ job.id })
    end
    if ids.is_unfinished(own) then
      return 'a job with the same id is unfinished'
    elseif not own.kind or use('entry_id').time(own.boundary or '0') <= context.now then
      return nil
    elseif own.kind ~= job.stored.kind then
      return 'its id belongs to a job with another type or key'
    elseif string.find(own.ended or '', '^succeeded') and not (job.debounce or job.replace) then
      return 'a job with the same id has succeeded'
    end
  end
end

function revival.obstacle_to_edit(job)
  if job.parent then
    return "it is a workflow's child, whose result has to be for the payload that the workflow gave it"
  end
  return job.stored.has_journal and 'it is a workflow, whose stored steps belong to its old payload'
end

-- What an earlier run has noted, and what an API remembers under its idempotency key, is about the old payload.
local function edit(job, past, payload)
  local fields, is_reserved = { unpack(job.fields, 1, 4) }, {}
  for _, name in ipairs(context.input.reserved) do
    is_reserved[name] = true
  end
  -- Without that field, the producer's own were the payload.
  local has_metadata = use('entry').field(job, 'payload')
  for i = 5, #job.fields, 2 do
    local name = string.lower(job.fields[i])
    if name ~= 'payload' and name ~= 'encoding' and (has_metadata or is_reserved[name]) then
      fields[#fields + 1], fields[#fields + 2] = job.fields[i], job.fields[i + 1]
    end
  end
  fields[#fields + 1], fields[#fields + 2] = 'payload', payload
  job.fields, past.edits = fields, (past.edits or 0) + 1
  call('HDEL', context.prefix .. 'notes', 'checkpoint:' .. job.origin)
end

function revival.retry(entry, job, new_payload)
  local past = use('record').read(job.record)
  if new_payload then
    edit(job, past, new_payload)
  end
  job.new_record = use('record').anew(past, context.now)
  if job.key and use('queue').limits.ordered then
    use('isolate').try(use('key_limit').keep_place, job)
  end
  dead.unindex(entry, job)
  job.stored.kind, job.stored.has_predecessor = nil, nil
  use('transition')({ job }, 'queued')
  use('timers').watch_expiry(job)
  if job.id ~= job.origin then
    local first = use('ids').get(job.id).last == job.origin and use('ids').get(job.id).first
    use('ids').reset(job.id).since = first or nil
    use('ids').give_to(job)
    use('ids').save({ job.id })
  end
  use('reports').send('retried', { job.parent }, { job.origin }, { '' })
  call('DEL', use('results').PREFIX .. job.id, use('results').PREFIX .. job.origin)
  context.count('replayed')
end

return revival

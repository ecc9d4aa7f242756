-- What else is recorded of jobs that end (finish.lua): their notes, timers, journals, ids, batches and keys.

local context, columns = use('context'), use('columns')

local ties = {}

-- Deletes each job's members of a key, if that is in use. They start with the last arguments.
local function forget(origins, name, command, ...)
  for kind = 1, context.has_key(name) and select('#', ...) or 0 do
    local members, start = {}, select(kind, ...)
    for i = 1, #origins do
      members[i] = start .. origins[i]
    end
    redis.call(command, context.prefix .. name, unpack(members))
  end
end

local function leave_batches(jobs, ids, origins)
  local isolate, batches = use('isolate'), use('batches')
  for i, origin in ipairs(origins) do
    if jobs.after_batches and jobs.after_batches[i] then
      isolate.or_warn(ids[i], 'update its batch', batches.unseal, jobs.after_batches[i], origin)
    end
    if jobs.batches and jobs.batches[i] then
      isolate.or_warn(ids[i], 'update its batch', batches.leave, jobs.batches[i], origin,
        jobs.state ~= 'superseded' and jobs.state or nil)
    end
  end
end

-- `has_traces` is false if the queue is known to have no notes, cancels, timers or journals.
function ties.cut(jobs, ids, origins, has_traces)
  if has_traces then
    forget(origins, 'notes', 'HDEL', 'progress:', 'replaced:')
    if jobs.state ~= 'dead' or jobs.described.clears_checkpoint then
      forget(origins, 'notes', 'HDEL', 'checkpoint:')
    end
    forget(origins, 'cancels', 'HDEL', '')
    forget(origins, 'timers', 'ZREM', 'expire:')
    -- A dead workflow that is retried goes on where it was.
    if jobs.state ~= 'dead' and context.has_key('journals') then
      use('workflow').discard(origins)
    end
  end
  if jobs.ids and jobs.boundary ~= false then
    local names, their_origins, attempts = columns.having(#origins, jobs.ids, origins, jobs.attempts)
    use('ids').release(names, their_origins, attempts, jobs.state, jobs.boundary)
  end
  if jobs.batches or jobs.after_batches then
    leave_batches(jobs, ids, origins)
  end
  if not jobs.entries then
    -- First, or its key could let it through.
    use('place').unpark(origins)
  end
  -- With block_on_dead, a dead job keeps its key's slot until it is retried or purged.
  if jobs.keys and context.has_key('keys') and not (jobs.state == 'dead' and use('state').limits.block_on_dead) then
    use('key_limit').release(columns.having(#origins, jobs.keys, origins))
  end
end

return ties

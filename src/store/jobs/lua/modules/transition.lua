-- The one function that changes the state of jobs. What follows from a change, such as an outcome or a
-- free slot, is up to its callers.
--
-- A job that is neither queued nor dead is parked: the hash `bodies` has its fields, and the sorted set
-- `in:STATE` has its origin, by when it is due. A held job is there by when it was added.

local context, entry, stored = use('context'), use('entry'), use('stored')
local call = redis.call

local IS_PARKED = { scheduled = true, retrying = true, held = true, suspended = true }

local function park(jobs, to)
  local bodies, members, first_due = {}, {}, math.huge
  for i, job in ipairs(jobs) do
    if not IS_PARKED[job.stored.state] then
      bodies[#bodies + 1] = job.origin
      bodies[#bodies + 1] = cmsgpack.pack(entry.fields_to_keep(job))
    end
    members[2 * i - 1], members[2 * i] = to == 'held' and string.match(job.origin, '^%d+') or job.due, job.origin
    first_due = math.min(first_due, job.due or math.huge)
  end
  if bodies[1] then
    call('HSET', context.prefix .. 'bodies', unpack(bodies))
  end
  call('ZADD', context.prefix .. 'in:' .. to, unpack(members))
  if to ~= 'held' and first_due < use('timers').NEVER then
    use('timers').bring_forward('promote:', first_due)
  end
end

-- `places` has the entries or origins that jobs had in the state `from`.
local function leave(stream, from, places, to)
  if from == 'queued' then
    use('stream').remove(places)
    if use('queue').is_sorted then
      use('order').remove(places)
    end
  elseif from == 'dead' then
    call('XDEL', stream .. ':dead', unpack(places))
  else
    call('ZREM', stream .. ':in:' .. from, unpack(places))
    if not IS_PARKED[to] then
      call('HDEL', stream .. ':bodies', unpack(places))
    end
  end
end

-- `jobs` are at most 1,000 (entry.lua), and those in the stream come in its order. `to` is a stored
-- state, or 'ended'. A job needs `due` to be scheduled, retrying or suspended, and `dead_entry` to be dead.
-- With `stream`, they are parked jobs of that queue, which are to be queued.
return function(jobs, to, stream)
  stream = stream or context.stream
  stored.load(jobs, stream)
  if IS_PARKED[to] then
    park(jobs, to)
  end
  local values, left = {}, {}
  for _, job in ipairs(jobs) do
    local own = job.stored
    left[own.state] = left[own.state] or {}
    table.insert(left[own.state], own.entry or job.origin)
    job.entry = to == 'queued' and call('XADD', stream, '*', unpack(entry.fields_to_keep(job))) or nil
    own.state, own.entry, own.crash_group = to, job.entry or job.dead_entry, nil
    values[#values + 1] = job.origin
    values[#values + 1] = to ~= 'ended' and cmsgpack.pack(own) or nil
  end
  call(to == 'ended' and 'HDEL' or 'HSET', stream .. ':jobs', unpack(values))
  context.exists.jobs = nil
  for from, places in pairs(left) do
    leave(stream, from, places, to)
  end
end

-- Ending jobs. Many end at once, so they come as columns, and most steps are one command for all:
--
--   state, ttl     the same for all
--   entries        in their order. A job that is parked has none, and ends alone.
--   outcomes       JSON. Superseded jobs have none.
--   origins, ids, attempts, dedup_ttls, keys, reply_tos, batches, after_batches, parents, short_outcomes, records, logs
--                  each left out if no job has one, and with gaps for the jobs that have none
--   described      the job, if there is only one and it has been read

local context = use('context')
local call, PREFIX = redis.call, context.prefix

local finish = {}

local NONE = {}

-- Gives when the results expire, if there are any. `freed` is what free_ids.lua gave.
local function publish(jobs, ids, origins, freed, has_traces)
  if context.input.memory_full then
    use('memory').economise(jobs, #ids)
  end
  local names, expiry, is_check_due = freed.names or ids, nil, false
  if jobs.ttl > 0 then
    expiry, is_check_due = use('results').store(names, jobs)
  end
  if expiry and jobs.short_outcomes and use('outputs').remember(names, jobs, expiry) or is_check_due then
    use('memory').give_way()
  end
  for i = 1, jobs.reply_tos and #ids or 0 do
    if jobs.reply_tos[i] then
      use('replies').send(jobs.reply_tos[i], ids[i], jobs.outcomes[i], jobs.ttl)
    end
  end
  if has_traces and context.has_key('waiters') then
    use('waiters').tell_all(jobs, ids, origins, freed.firsts or NONE)
  end
  return expiry
end

-- The same jobs for transition.lua, unless all are plain.
local function with_stored_states(jobs, origins)
  if jobs.described then
    use('stored').load({ jobs.described }, context.stream)
    return { jobs.described }
  end
  local all, values = nil, call('HMGET', PREFIX .. 'jobs', unpack(origins))
  for i = 1, #values do
    if values[i] then
      all = {}
      break
    end
  end
  for i = 1, all and #values or 0 do
    local own = values[i] and cmsgpack.unpack(values[i]) or { state = 'queued', entry = jobs.entries[i] }
    all[i] = { origin = origins[i], stored = own }
  end
  return all
end

-- A dead job keeps what it needs to go on where it was.
local function discard_extras(all, state, expiry)
  local is_dead = state == 'dead'
  local has_notes, has_timers = context.has_key('notes'), context.has_key('timers')
  local notes, timers = {}, {}
  for _, job in ipairs(all) do
    if has_notes then
      notes[#notes + 1] = 'progress:' .. job.origin
      notes[#notes + 1] = 'started:' .. job.origin
      notes[#notes + 1] = (not is_dead or job.clears_checkpoint) and 'checkpoint:' .. job.origin or nil
    end
    timers[#timers + 1] = has_timers and 'deadline:' .. job.origin or nil
    if (job.stored.has_journal or job.stored.has_inbox) and not is_dead then
      use('retiring').begin(job.origin, job.stored, expiry)
    elseif job.stored.signal_for then
      use('id_index').remove(job.stored.signal_for, 'signal', job.origin)
    end
  end
  if has_notes then
    call('HDEL', PREFIX .. 'notes', unpack(notes))
  end
  if has_timers then
    call('ZREM', PREFIX .. 'timers', unpack(timers))
  end
end

local function leave_batches(jobs, ids, origins)
  local isolate, batches = use('isolate'), use('batches')
  for i, origin in ipairs(origins) do
    if jobs.after_batches and jobs.after_batches[i] then
      isolate.or_warn(ids[i], 'update its batch', batches.unseal, jobs.after_batches[i], origin)
    end
    if jobs.batches and jobs.batches[i] then
      isolate.or_warn(ids[i], 'update its batch', batches.leave, jobs.batches[i], origin, jobs.outcomes and jobs.state)
    end
  end
end

local function free_keys(jobs, origins)
  local queue = use('queue')
  if queue.limits_keys or context.has_key('lines') then
    -- With block_on_dead, a dead job keeps its place until it is retried or purged.
    local blocks = jobs.state == 'dead' and queue.limits.block_on_dead and not jobs.described.stored.is_overtaken
      and not string.find(jobs.described.parent or '', ' handled$')
    local keys, their_origins = use('columns').having(#origins, jobs.keys, origins)
    use('key_limit').release(keys, their_origins, { blocks })
  end
end

function finish.all(jobs)
  local entries, is_dead = jobs.entries, jobs.state == 'dead'
  local origins = entries and jobs.origins and use('columns').filled(jobs.origins, entries) or entries or jobs.origins
  local ids = jobs.ids and use('columns').filled(jobs.ids, origins) or origins
  -- Most queues use none of these, and one command finds that out.
  local has_traces = call('EXISTS', PREFIX .. 'jobs', PREFIX .. 'waiters', PREFIX .. 'notes', PREFIX .. 'requests') > 0
  local all = (has_traces or jobs.described) and with_stored_states(jobs, origins)
  if jobs.parents then
    -- First, since a full Redis drops outputs from the results.
    use('reports').send(jobs.state, jobs.parents, origins, jobs.outcomes)
  end
  local freed = jobs.ids and use('free_ids')(jobs, origins) or NONE
  local expiry = jobs.outcomes and publish(jobs, ids, origins, freed, has_traces)
  local has_logs = jobs.logs or has_traces and context.has_key('notes')
  if (has_logs or jobs.records or use('retention').keep_payloads) and not is_dead then
    use('isolate').or_warn(ids[1], 'keep its history', use('archive').add, jobs, freed.names or ids, origins, expiry)
  end
  if has_traces and context.has_key('requests') then
    call('HDEL', PREFIX .. 'requests', unpack(origins))
  end
  if all then
    discard_extras(all, jobs.state, expiry)
  end
  if jobs.batches or jobs.after_batches then
    leave_batches(jobs, ids, origins)
  end
  -- Before their keys let other jobs through, since a successor may be next in order.
  if freed.successors then
    use('promotion').release_successors(freed.successors)
  end
  if jobs.keys then
    free_keys(jobs, origins)
  end
  if all then
    use('transition')(all, is_dead and 'dead' or 'ended')
  else
    use('stream').remove(entries)
  end
  context.count(jobs.state, #origins)
end

-- For a job whose entry has been deleted from outside.
function finish.forget(origin)
  local job = { origin = origin }
  use('stored').load({ job }, context.stream)
  discard_extras({ job })
  call('HDEL', PREFIX .. 'notes', origin)
  call('HDEL', PREFIX .. 'requests', origin)
  use('transition')({ job }, 'ended')
end

return finish

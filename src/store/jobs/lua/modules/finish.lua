-- Ending jobs. Many end at once, so they come as columns, and most steps are one command for all:
--
--   state, ttl     the same for all
--   entries        in their order. A job that is parked has none, and ends alone.
--   outcomes       JSON
--   origins, ids, attempts, keys, reply_tos, batches, after_batches, parents, short_outcomes, records
--                  each left out if no job has one, and with gaps for the jobs that have none
--   described      the job, if there is only one and it has been read
--   boundary       up to which entry their ids make duplicates, if not by the usual rule

local context = use('context')
local call, PREFIX = redis.call, context.prefix

local finish = {}

-- Gives when the results expire, if there are any.
local function store(jobs, ids, has_traces)
  local ttl, outcomes = jobs.ttl, jobs.outcomes
  local expiry = ttl > 0 and use('results').store(ids, outcomes, ttl, not jobs.ids)
  if expiry and jobs.short_outcomes then
    use('outputs').remember(ids, outcomes, jobs.short_outcomes, expiry)
  end
  if has_traces and context.has_key('waited') then
    use('replies').tell_waiters(ids, outcomes, ttl)
  end
  return expiry
end

-- The jobs whose indices are in the set `outrun` answer only their own reply_to.
local function publish(jobs, ids, has_traces, outrun)
  if context.input.memory_full then
    use('outputs').economise(jobs, #ids)
  end
  local shown = not outrun and jobs or use('columns').without({
    entries = ids, ids = ids, ttl = jobs.ttl, outcomes = jobs.outcomes, short_outcomes = jobs.short_outcomes,
  }, outrun)
  local expiry = shown and store(shown, outrun and shown.ids or ids, has_traces)
  for i = 1, jobs.reply_tos and #ids or 0 do
    if jobs.reply_tos[i] then
      use('replies').send(jobs.reply_tos[i], ids[i], jobs.outcomes[i], jobs.ttl)
    end
  end
  return expiry
end

-- Which of these jobs leave the result, and those who wait for the id, to a successor
-- (replacing.lua): a set of indices, or nil.
local function find_outrun(origins)
  local fields, found = {}, nil
  for i, origin in ipairs(origins) do
    fields[i] = 'replaced:' .. origin
  end
  for i, note in ipairs(call('HMGET', PREFIX .. 'notes', unpack(fields))) do
    if note == 'quietly' then
      found = found or {}
      found[i] = true
    end
  end
  return found
end

function finish.all(jobs)
  local entries = jobs.entries
  local origins = entries and jobs.origins and use('columns').filled(jobs.origins, entries) or entries or jobs.origins
  local ids = jobs.ids and use('columns').filled(jobs.ids, origins) or origins
  -- Most queues use none of these, and one command finds that out.
  local has_traces = call('EXISTS', PREFIX .. 'waited', PREFIX .. 'notes', PREFIX .. 'cancels', PREFIX .. 'timers',
    PREFIX .. 'logs', PREFIX .. 'journals') > 0
  if jobs.parents then
    -- First, since a full Redis drops outputs from the results.
    use('reports').send(jobs.state, jobs.parents, origins, jobs.outcomes)
  end
  local outrun = has_traces and jobs.ids and jobs.outcomes and context.has_key('notes') and find_outrun(origins)
  local expiry = jobs.outcomes and publish(jobs, ids, has_traces, outrun)
  if (jobs.records or use('retention').keep_payloads or has_traces and context.has_key('logs'))
    and jobs.state ~= 'dead' then
    use('isolate').or_warn(ids[1], 'keep its history', use('archive').add, jobs, ids, origins, expiry)
  end
  if has_traces or jobs.ids or jobs.keys or jobs.batches or jobs.after_batches or not entries then
    use('ties').cut(jobs, ids, origins, has_traces)
  end
  if entries then
    use('stream').remove(entries)
    if jobs.origins then
      call('HDEL', PREFIX .. 'moved', unpack((use('columns').having(#entries, jobs.origins, entries))))
    end
  end
  context.count(jobs.state, #origins)
end

return finish

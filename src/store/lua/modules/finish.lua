-- Ending jobs. Many end at once, so they come as columns, and most steps are one command for all:
--
--   state, ttl     the same for all
--   entries        in their order. A job that is parked has none, and ends alone.
--   outcomes       JSON
--   origins, ids, attempts, keys, reply_tos, batches, after_batches, short_outcomes
--                  each left out if no job has one, and with gaps for the jobs that have none
--   boundary       up to which entry their ids make duplicates, if not by the usual rule

local context = use('context')
local call, PREFIX = redis.call, context.prefix

local finish = {}

-- Results can outweigh the jobs that they replace, and a full Redis has to drain.
local FULL_MEMORY_TTL = 60000

-- `column`, with its gaps filled from `defaults`.
local function filled(column, defaults)
  if not column then
    return defaults
  end
  local all = {}
  for i = 1, #defaults do
    all[i] = column[i] or defaults[i]
  end
  return all
end

-- For the jobs that have a value in `column`: those values, and theirs in two more columns.
local function having(size, column, second, third)
  local values, seconds, thirds, found = {}, {}, {}, 0
  for i = 1, size do
    if column[i] then
      found = found + 1
      values[found], seconds[found], thirds[found] = column[i], second[i], third and third[i]
    end
  end
  return values, seconds, thirds
end

local function publish(jobs, ids)
  local ttl, outcomes, short_outcomes = jobs.ttl, jobs.outcomes, jobs.short_outcomes
  if context.input.memory_full then
    if ttl > FULL_MEMORY_TTL then
      ttl = FULL_MEMORY_TTL
      context.count('results_shortened', #ids)
    end
    if not use('outputs').make_room(2 * use('tables').total_length(outcomes)) and short_outcomes then
      context.count('outputs_dropped', #having(#ids, short_outcomes, ids))
      outcomes, short_outcomes = filled(short_outcomes, outcomes), nil
    end
  end
  local expiry = ttl > 0 and use('results').store(ids, outcomes, ttl, not jobs.ids)
  for i = 1, expiry and short_outcomes and #ids or 0 do
    if short_outcomes[i] then
      use('outputs').remember(ids[i], #outcomes[i], short_outcomes[i], expiry)
    end
  end
  if context.has_key('waited') then
    use('replies').tell_waiters(ids, outcomes, ttl)
  end
  for i = 1, jobs.reply_tos and #ids or 0 do
    if jobs.reply_tos[i] then
      use('replies').send(jobs.reply_tos[i], ids[i], outcomes[i], ttl)
    end
  end
end

-- Deletes each job's part of a key, if that is in use.
local function forget(origins, name, command, ...)
  for kind = 1, context.has_key(name) and select('#', ...) or 0 do
    local members, start = {}, select(kind, ...)
    for i = 1, #origins do
      members[i] = start .. origins[i]
    end
    call(command, PREFIX .. name, unpack(members))
  end
end

local function leave_batches(jobs, ids, origins)
  local isolate, batches = use('isolate'), use('batches')
  for i, origin in ipairs(origins) do
    if jobs.after_batches and jobs.after_batches[i] then
      isolate.or_warn(ids[i], 'update its batch', batches.unseal, jobs.after_batches[i], origin)
    end
    if jobs.batches and jobs.batches[i] then
      isolate.or_warn(ids[i], 'update its batch', batches.leave, jobs.batches[i], origin, jobs.state)
    end
  end
end

function finish.all(jobs)
  local entries, exists = jobs.entries, context.exists
  local origins = entries and filled(jobs.origins, entries) or jobs.origins
  local ids, size = filled(jobs.ids, origins), #origins
  -- Most queues use none of these, and one command finds that out.
  if next(exists) == nil
    and call('EXISTS', PREFIX .. 'waited', PREFIX .. 'notes', PREFIX .. 'cancels', PREFIX .. 'timers') == 0 then
    exists.waited, exists.notes, exists.cancels, exists.timers = false, false, false, false
  end
  if jobs.outcomes then
    publish(jobs, ids)
  end
  forget(origins, 'notes', 'HDEL', 'progress:', 'checkpoint:')
  forget(origins, 'cancels', 'HDEL', '')
  forget(origins, 'timers', 'ZREM', 'expire:')
  if jobs.ids and jobs.boundary ~= false then
    local names, their_origins, attempts = having(size, jobs.ids, origins, jobs.attempts)
    use('ids').release(names, their_origins, attempts, jobs.state, jobs.boundary)
  end
  if jobs.batches or jobs.after_batches then
    leave_batches(jobs, ids, origins)
  end
  if not entries then
    -- First, or its key could let it through.
    use('place').unpark(origins)
  end
  if jobs.keys and context.has_key('keys') then
    use('key_limit').release(having(size, jobs.keys, origins))
  end
  if entries then
    use('stream').remove(entries)
    if jobs.origins then
      call('HDEL', PREFIX .. 'moved', unpack((having(size, jobs.origins, entries))))
    end
  end
  context.count(jobs.state, size)
end

return finish

-- The ids that producers choose. A job is its origin, and an id is only a name for one job at a time.
--
-- The hash `job_ids` has a MessagePack map for each id:
--
--   kind             the type and key of its jobs, on a line each
--   job              the origin of the unfinished job that holds it
--   since            the first entry that this job stands for, if it has replaced others
--   earlier, earlier_since   the same for an older job that could not be replaced, and that `job` waits for
--   has_successors   some entries are to replace `job` (id_index.lua)
--   first_at, has_max_wait   see replacing.lua
--   after_batch      the batch whose callback its job is
--   last, first, ended   once its holder has ended: that job's origin and `since`, and "STATE ATTEMPTS TIME"
--   boundary         the entries up to this one are duplicates
--   cancelled_up_to  in migrated data: the entries up to this one were cancelled before they were admitted
--   retried_at       in migrated data: when `job` was retried from the dead, ahead of entries that nobody had seen

local context, entry_id = use('context'), use('entry_id')
local call, KEY, before = redis.call, context.prefix .. 'job_ids', entry_id.before

local ids = { KEY = KEY }

-- A map stays packed until it is asked for, and is false for an id that is unknown.
local loaded = {}

-- Reads many with one command.
function ids.load(names)
  local values = call('HMGET', KEY, unpack(names))
  for i = 1, #values do
    loaded[names[i]] = loaded[names[i]] or values[i]
  end
end

-- The map is empty for an id that is unknown.
function ids.get(id)
  local own = loaded[id]
  if type(own) ~= 'table' then
    own = own == nil and call('HGET', KEY, id) or own
    own = own and cmsgpack.unpack(own) or {}
    loaded[id] = own
  end
  return own
end

-- The usual maps of one call differ only in their last member, an origin. So the rest is packed once, for a function
-- that gives an id such a map.
function ids.packer(...)
  local head = string.char(128 + (select('#', ...) + 1) / 2) .. cmsgpack.pack(...) .. '\217'
  return function(id, origin)
    loaded[id] = head .. string.char(#origin) .. origin
  end
end

function ids.reset(id, kind)
  loaded[id] = { kind = kind, cancelled_up_to = ids.get(id).cancelled_up_to }
  return loaded[id]
end

function ids.save(names)
  local values = {}
  for i = 1, #names do
    local own = loaded[names[i]]
    values[2 * i - 1], values[2 * i] = names[i], type(own) == 'table' and cmsgpack.pack(own) or own
  end
  call('HSET', KEY, unpack(values))
end

function ids.kind_of(job)
  return (job.type and string.sub(job.type, 1, 256) or '') .. '\n' .. (job.key or '')
end

function ids.is_unfinished(own)
  return own.job or own.earlier or own.has_successors
end

-- The id's oldest unfinished job, which is the one that runs first.
function ids.oldest(id)
  local own = ids.get(id)
  return own.earlier or own.job or own.has_successors and use('id_index').first(id, 'successor', 1)[1]
end

-- The last job that was added with the id, if that is unfinished.
function ids.newest(id)
  local own = ids.get(id)
  return own.has_successors and use('id_index').last(id, 'successor') or own.job
end

-- The outcome of the id's last holder. Its output is missing if the result key is.
function ids.last_outcome(id)
  local own, stored = ids.get(id), call('GET', use('results').PREFIX .. id)
  if stored or not own.ended then
    return stored
  end
  local state, attempts, time = string.match(own.ended, '^(%a+) (%d+) (%d+)$')
  local outcome = use('outcome').of({ id = id, origin = own.last }, state, attempts, nil, tonumber(time))
  outcome = state == 'succeeded' and use('outcome').with_output_gone(outcome) or outcome
  return own.first and use('outcome').with_first(outcome, own.first) or outcome
end

-- Makes the outcome of the id's last holder stand for the entries from `first` on, and gives it.
function ids.extend_last_outcome(id, first)
  local own, outcome = ids.get(id), ids.last_outcome(id)
  if outcome and own.last and before(first, own.first or own.last) then
    outcome, own.first = use('outcome').with_first(outcome, first, own.first), first
    call('SET', use('results').PREFIX .. id, outcome, 'XX', 'KEEPTTL')
  end
  return outcome
end

-- A retry of a dead job must not repeat, or undo, what a later job of its kind has done.
local function overtake_dead(job, kind)
  for _, origin in ipairs(use('id_index').all_dead(job.id)) do
    local own = use('stored').get(origin)
    if own and own.kind == kind and not own.is_overtaken and before(origin, job.origin) then
      use('stored').keep(origin, 'is_overtaken', true)
      if own.has_journal or own.has_inbox then
        use('retiring').begin(origin, own)
      end
      if job.key and context.has_key('lines') then
        use('key_limit').release({ job.key }, { origin })
      end
    end
  end
end

-- Makes a job the holder of its id. The caller saves that.
function ids.give_to(job)
  local own = ids.get(job.id)
  own.job, own.after_batch, own.last, own.first, own.ended = job.origin, job.after_batch or nil, nil, nil, nil
  own.kind = own.kind or job.fields and ids.kind_of(job)
  if context.has_key('jobs:by_id') then
    overtake_dead(job, own.kind)
  end
end

local holder_packers = {}

-- The same in the usual case, where the id is unknown and no dead job has it. Gives false in any other.
function ids.give_if_unknown(job)
  if loaded[job.id] ~= false or job.after_batch or context.has_key('jobs:by_id') then
    return false
  end
  local kind = ids.kind_of(job)
  holder_packers[kind] = holder_packers[kind] or ids.packer('kind', kind, 'job')
  holder_packers[kind](job.id, job.origin)
  return true
end

function ids.note_death(job)
  local id = job.refused_id or job.id
  local own = ids.get(id)
  job.stored.kind = ids.kind_of(job)
  job.stored.is_overtaken = not job.refused_id and before(job.origin, own.job or own.last or job.origin) or nil
  use('id_index').add(id, job.refused_id and 'conflict' or 'dead', job.origin)
end

function ids.forget_ending(id, origin)
  if ids.get(id).last == origin then
    ids.get(id).ended = nil
    ids.save({ id })
  end
end

-- Forgets those of these ids that make no duplicates of the entries after `time`.
function ids.forget(names, time)
  ids.load(names)
  local free = {}
  for _, id in ipairs(names) do
    local own = ids.get(id)
    local latest = math.max(entry_id.time(own.boundary or '0'), entry_id.time(own.cancelled_up_to or '0'))
    if not ids.is_unfinished(own) and latest <= time then
      free[#free + 1], loaded[id] = id, {}
    end
  end
  if free[1] then
    call('HDEL', KEY, unpack(free))
  end
end

return ids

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

-- The usual maps of one call differ only in their last member, an origin. So the rest is packed once.
local function packer(...)
  local head = string.char(128 + (select('#', ...) + 1) / 2) .. cmsgpack.pack(...) .. '\217'
  return function(origin)
    return head .. string.char(#origin) .. origin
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
      if own.has_journal then
        use('workflow').discard(origin)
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
  holder_packers[kind] = holder_packers[kind] or packer('kind', kind, 'job')
  loaded[job.id] = holder_packers[kind](job.origin)
  return true
end

function ids.note_death(job)
  local id = job.refused_id or job.id
  local own = ids.get(id)
  job.stored.kind = ids.kind_of(job)
  job.stored.is_overtaken = not job.refused_id and before(job.origin, own.job or own.last or job.origin) or nil
  use('id_index').add(id, job.refused_id and 'conflict' or 'dead', job.origin)
end

-- Whatever the ending, the entries that are already in the stream came while the job was unfinished.
-- Comparing entry ids, not times, lets a job that is added in this millisecond run.
local function boundary_after(ttl)
  if ttl == 0 then
    return context.last_before_follow_ups or use('backlog').last_added()
  end
  local boundary = string.format('%d-0', context.now + ttl)
  local later = call('XREVRANGE', context.stream, '+', boundary, 'COUNT', '1')[1]
  return later and later[1] or boundary
end

-- Takes a job that ends out of its id's map. Gives the first entry that it stands for, and whether its outcome
-- is the id's. That of a job which has a successor is not, or whoever waits for the later would get it.
local function leave(id, own, job, freed, is_dead)
  local origin = job.origin
  if own.has_successors and use('id_index').remove(id, 'successor', origin) then
    own.has_successors = use('id_index').last(id, 'successor') and true or nil
    -- One that dies before it has taken over is not valid, and replaces nothing.
    if ids.is_unfinished(own) or is_dead and own.last then
      return nil, false
    elseif is_dead then
      own.job = origin
    else
      ids.give_to(job)
    end
  end
  if own.earlier == origin then
    local first, is_shown = own.earlier_since, own.job and own.has_max_wait
    own.earlier, own.earlier_since = nil, nil
    if own.job then
      if not is_shown then
        own.since = first or origin
      end
      freed.successors = freed.successors or {}
      table.insert(freed.successors, own.job)
    end
    return first, is_shown
  elseif (own.job or own.last or origin) ~= origin then
    return nil, false
  end
  local first, is_shown = own.since, not own.has_successors or own.has_max_wait
  own.job, own.last, own.first, own.first_at = nil, origin, first, nil
  own.since = not is_shown and (first or origin) or nil
  return first, is_shown
end

-- Frees the ids of jobs that end (finish.lua). Gives `names`, under which their results are stored; `firsts`,
-- a column of the first entries that they stand for; and `successors`, the jobs that have waited for them.
function ids.release(jobs, origins)
  local names = use('columns').having(#origins, jobs.ids, origins)
  local usual_ttl, is_dead = jobs.state == 'succeeded' and use('retention').dedup_ttl or 0, jobs.state == 'dead'
  local freed, boundaries, by_boundary, packers = { names = {}, firsts = {} }, {}, {}, {}
  local usual_ending = jobs.state .. ' 1 ' .. context.now
  local function boundary_for(ttl)
    boundaries[ttl] = boundaries[ttl] or boundary_after(ttl)
    return boundaries[ttl]
  end
  ids.load(names)
  for i, origin in ipairs(origins) do
    local id = jobs.ids[i]
    local own, attempts = id and ids.get(id), jobs.attempts and jobs.attempts[i]
    local ending = attempts and table.concat({ jobs.state, attempts, context.now }, ' ') or usual_ending
    local ttl = jobs.dedup_ttls and jobs.dedup_ttls[i] or usual_ttl
    freed.names[i] = origin
    local boundary
    if own and own.job == origin and own.kind and ttl == usual_ttl and not attempts
      and not (own.since or own.earlier or own.has_successors or own.after_batch or own.cancelled_up_to) then
      boundary = boundary_for(ttl)
      packers[own.kind] = packers[own.kind] or packer('kind', own.kind, 'ended', ending, 'boundary', boundary, 'last')
      loaded[id], freed.names[i] = packers[own.kind](origin), id
    elseif own then
      local first, is_shown = leave(id, own, jobs.described or { id = id, origin = origin }, freed, is_dead)
      freed.names[i], freed.firsts[i] = is_shown and id or origin, first
      if first then
        jobs.outcomes[i] = use('outcome').with_first(jobs.outcomes[i], first)
        if jobs.short_outcomes and jobs.short_outcomes[i] then
          jobs.short_outcomes[i] = use('outcome').with_first(jobs.short_outcomes[i], first)
        end
      end
      -- The id's last job decides for how long it stays taken.
      if own.last == origin then
        own.ended, own.boundary = ending, boundary_for(ttl)
      elseif not own.boundary or before(own.boundary, boundary_for(0)) then
        own.boundary = boundary_for(0)
      end
      boundary = own.boundary
    end
    if boundary then
      local same = by_boundary[boundary] or {}
      by_boundary[boundary], same[#same + 1] = same, id
    end
  end
  ids.save(names)
  for boundary, some in pairs(by_boundary) do
    use('expiries').add('ids', entry_id.time(boundary), some)
  end
  return freed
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

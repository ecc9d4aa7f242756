-- The ids that producers choose, and the rule for duplicates.
--
--   ids            hash: id -> origin of the unfinished job that has it
--   ended          hash: id -> "BOUNDARY STATE ATTEMPTS TIME". Entries up to BOUNDARY are duplicates.
--   ended:until    sorted set of the same ids, by BOUNDARY, for pruning

local context, entry_id = use('context'), use('entry_id')
local call, PREFIX, before = redis.call, context.prefix, entry_id.before
local IDS, ENDED = PREFIX .. 'ids', PREFIX .. 'ended'

local ids = {}

local function parse(ending)
  return string.match(ending or '', '^(%S+) (%S+) (%d+) (%d+)$')
end

-- The boundary, state, attempts and time of the last ending of a job with this id.
function ids.ending_of(id)
  return parse(call('HGET', ENDED, id))
end

-- The outcome of the last job with this id. Its output is missing if the result key is.
function ids.last_outcome(id)
  local stored = call('GET', use('results').PREFIX .. id)
  if stored then
    return stored
  end
  local _, state, attempts, time = ids.ending_of(id)
  return state and use('outcome').of({ id = id }, state, attempts, nil, tonumber(time))
end

-- A replay keeps its origin, but an entry that came between its death and its replay is no duplicate.
-- Both then run.
local function is_unfinished_at(holder, origin)
  local place = use('place')
  local entry = place.entry_of(holder)
  if before(origin, entry) then
    local job = place.locate(holder)
    return job and not string.find(job.record or '', '^{"attempts":0,"delayed":true,"replayed_at"')
  end
  use('group').forget_if_deleted(entry)
  return place.is_unfinished(holder)
end

-- What a new entry is a duplicate of, if anything: an 'ended' or an 'unfinished' job.
local function original_of(job, holder, ending)
  if ending and not before(parse(ending), job.origin) then
    return 'ended'
  end
  -- The client claims ids as it enqueues, so a holder can be further back in the queue than this
  -- entry. Then the holder is the duplicate. One that was deleted from outside holds nothing.
  return holder and before(holder, job.origin) and is_unfinished_at(holder, job.origin) and 'unfinished'
end

-- The same for one job, and which job has its id. It gives out no id.
function ids.original_of(job)
  local holder = call('HGET', IDS, job.id)
  return holder ~= job.origin and original_of(job, holder, call('HGET', ENDED, job.id)), holder
end

-- Gives new entries their ids, in their order. A duplicate gets `duplicate_of` instead. An entry that
-- replaces another gets its id once a worker has checked it (replacing.lua).
function ids.claim(jobs)
  local names = {}
  for i = 1, #jobs do
    names[i] = jobs[i].id
  end
  local holders, endings = call('HMGET', IDS, unpack(names)), nil
  local claims, stale_results, claimed, start = {}, {}, {}, use('results').PREFIX
  for i = 1, #jobs do
    local job, id = jobs[i], names[i]
    if job.replaces then
      job.duplicate_of = nil
    elseif claimed[id] then
      job.duplicate_of = 'unfinished'
    elseif holders[i] == job.origin then
      claimed[id] = true
    else
      endings = endings or call('HMGET', ENDED, unpack(names))
      local original = (holders[i] or endings[i]) and original_of(job, holders[i], endings[i])
      if original then
        job.duplicate_of = original
      else
        local size = #stale_results + 1
        claimed[id], stale_results[size] = true, start .. id
        claims[2 * size - 1], claims[2 * size] = id, job.origin
      end
    end
  end
  if claims[1] then
    call('HSET', IDS, unpack(claims))
    call('DEL', unpack(stale_results))
  end
end

function ids.answer_duplicate(id, original, name, ttl)
  if original == 'unfinished' then
    use('replies').add_waiter(id, name)
  else
    use('replies').send(name, id, ids.last_outcome(id), ttl)
  end
end

-- Whatever the ending, the entries that are already in the stream came while the job was unfinished.
-- Comparing entry ids, not times, lets a job that is added in this millisecond run.
local function boundary_for(state)
  local ttl = state == 'succeeded' and use('retention').dedup_ttl or 0
  if ttl == 0 then
    return use('backlog').last_added()
  end
  local boundary = string.format('%d-0', context.now + ttl)
  local later = call('XREVRANGE', context.stream, '+', boundary, 'COUNT', '1')[1]
  return later and later[1] or boundary
end

-- Frees the ids of jobs that have ended. The three lists describe the same jobs, and an attempt count
-- that is left out is 1.
function ids.release(names, origins, attempts, state, boundary)
  -- A success that is remembered from now on outlasts every earlier ending.
  local is_latest = not boundary and state == 'succeeded' and use('retention').dedup_ttl > 0
  boundary = boundary or boundary_for(state)
  local time, start, finish = string.match(boundary, '^%d+'), boundary .. ' ' .. state .. ' ', ' ' .. context.now
  local earlier = is_latest and {} or call('HMGET', ENDED, unpack(names))
  local holders = call('HMGET', IDS, unpack(names))
  local endings, scores, freed, size, usual = {}, {}, {}, 0, start .. '1' .. finish
  for i = 1, #names do
    local id = names[i]
    -- A replay that fails must not shorten the time that a newer job's success has.
    if not (earlier[i] and before(boundary, (parse(earlier[i])))) then
      endings[size + 1], endings[size + 2] = id, attempts[i] and start .. attempts[i] .. finish or usual
      scores[size + 1], scores[size + 2], size = time, id, size + 2
    end
    if holders[i] == origins[i] then
      freed[#freed + 1] = id
    end
  end
  if size > 0 then
    call('HSET', ENDED, unpack(endings))
    call('ZADD', ENDED .. ':until', unpack(scores))
  end
  if freed[1] then
    call('HDEL', IDS, unpack(freed))
  end
end

return ids

-- The ids that producers choose, and the rule for duplicates.
--
--   ids            hash: id -> origin of the unfinished job that has it
--   ended          hash: id -> "BOUNDARY STATE ATTEMPTS TIME". Entries up to BOUNDARY are duplicates.
--   ended:until    sorted set of the same ids, by BOUNDARY, for pruning

local function ending_of(id)
  local record = call('HGET', key('ended'), id)
  if record then
    return string.match(record, '^(%S+) (%S+) (%d+) (%d+)$')
  end
end

-- The outcome of the last job with this id. Its output is missing if the result key is.
local function last_outcome(id)
  local outcome = call('GET', result_key(id))
  if outcome then
    return outcome
  end
  local _, state, attempts, time = ending_of(id)
  return state and bare_outcome(id, state, attempts, nil, tonumber(time))
end

-- A replay keeps its origin, but an entry that came between its death and its replay is no duplicate.
-- Both then run.
local function is_replayed_after(job, entry)
  local is_fresh_replay = string.find(job.record or '', '^{"attempts":0,"delayed":true,"replayed_at"')
  return is_fresh_replay and job.entry and entry_before(entry, job.entry)
end

-- Gives a new entry its id, unless it is a duplicate. Then the second value says of what: an
-- 'unfinished' or an 'ended' job.
local function claim_id(job)
  local holder = call('HGET', key('ids'), job.id)
  if holder == job.origin then
    return true
  end
  local boundary = ending_of(job.id)
  if boundary and not entry_before(boundary, job.origin) then
    return false, 'ended'
  end
  -- The client claims ids as it enqueues, so a holder can be further back in the queue than this
  -- entry. Then the holder is the duplicate. One that was deleted from outside holds nothing.
  local original = holder and entry_before(holder, job.origin) and locate(holder)
  if original and not is_replayed_after(original, job.origin) then
    return false, 'unfinished'
  end
  call('HSET', key('ids'), job.id, job.origin)
  call('DEL', result_key(job.id))
  return true
end

local function answer_duplicate(id, original, name, ttl)
  if original == 'unfinished' then
    add_waiter(id, name)
  else
    reply(name, id, last_outcome(id), ttl)
  end
end

local endings = {}

-- What is the same for all the jobs that end in this state, in this call.
local function ending_as(state)
  if not endings[state] then
    -- Whatever the ending, the entries that are already in the stream came while the job was
    -- unfinished. Comparing entry ids, not times, lets a job that is added in this millisecond run.
    endings.newest = endings.newest or tail()
    local boundary = endings.newest
    if state == 'succeeded' and input.keep.dedup_ttl > 0 then
      local ttl_end = (NOW + input.keep.dedup_ttl) .. '-0'
      boundary = entry_before(boundary, ttl_end) and ttl_end or boundary
    end
    endings[state] = { boundary, string.match(boundary, '^%d+'), tostring(NOW) }
  end
  return unpack(endings[state])
end

local function release_id(job, state, outcome)
  local boundary, boundary_time, now = ending_as(state)
  -- A replay that fails must not shorten the time that a newer job's success has.
  local earlier = ending_of(job.id)
  if not (earlier and entry_before(boundary, earlier)) then
    call('HSET', key('ended'), job.id, boundary .. ' ' .. state .. ' ' .. attempts_in(outcome) .. ' ' .. now)
    call('ZADD', key('ended:until'), boundary_time, job.id)
  end
  if call('HGET', key('ids'), job.id) == job.origin then
    call('HDEL', key('ids'), job.id)
  end
end

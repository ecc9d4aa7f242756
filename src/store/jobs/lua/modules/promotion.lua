-- Queueing parked jobs whose time has come.

local context, find, transition = use('context'), use('find'), use('transition')
local call = redis.call

local promotion = {}

local PAGE = 200
local TIMED = { 'scheduled', 'retrying', 'suspended' }

-- Two runs of one id must not overlap. The older one may be a workflow whose children have the same
-- key, so the newer gives up its place in line meanwhile.
local function hold_behind_predecessor(job)
  local described = use('entry').describe(nil, job.fields)
  if not use('ids').get(described.id).earlier then
    job.stored.has_predecessor = nil
    return false
  end
  transition({ job }, 'held')
  if described.key and context.has_key('lines') then
    use('key_limit').release({ described.key }, { job.origin })
  end
  return true
end

-- `jobs` are as find.body gives them.
function promotion.queue(jobs)
  local free = {}
  use('stored').load(jobs, context.stream)
  for _, job in ipairs(jobs) do
    if not (job.stored.has_predecessor and hold_behind_predecessor(job)) then
      free[#free + 1] = job
    end
  end
  if free[1] then
    transition(free, 'queued')
  end
end

-- For the jobs with these origins, whose predecessors have ended.
function promotion.release_successors(origins)
  for _, origin in ipairs(origins) do
    local job = find.unfinished(origin)
    if job and job.stored.has_predecessor and job.stored.state == 'held' then
      job.stored.has_predecessor = nil
      if job.key then
        use('isolate').try(use('key_limit').keep_place, job)
      end
      transition({ job }, 'queued')
    end
  end
end

-- Adds the first due jobs of a set to `due`. The set has "5-10" before "5-2", so this reads on to the end of
-- the last millisecond.
local function read_due(set, due, from, to)
  local first = #due
  repeat
    local rows = call('ZRANGE', set, from, to, 'BYSCORE', 'LIMIT', #due - first, PAGE, 'WITHSCORES')
    for i = 1, #rows, 2 do
      local time, sequence = string.match(rows[i], '^(%d+)%-(%d+)$')
      due[#due + 1] = { origin = rows[i], set = set, at = rows[i + 1] + 0, time = time + 0, sequence = sequence + 0 }
    end
    local last, cut = due[#due], due[first + PAGE]
  until #rows < 2 * PAGE or last.at ~= cut.at or last.time ~= cut.time or #due - first >= 25 * PAGE
end

local function is_earlier(a, b)
  if a.at ~= b.at then
    return a.at < b.at
  end
  return a.time < b.time or a.time == b.time and a.sequence < b.sequence
end

-- When the first parked job is due, or infinity.
function promotion.first_due()
  local first = math.huge
  for _, state in ipairs(TIMED) do
    first = math.min(first, call('ZRANGE', context.prefix .. 'in:' .. state, 0, 0, 'WITHSCORES')[2] or math.huge)
  end
  return first
end

-- Queues some of the jobs that are due between two times, in the order in which they were added. Gives how many.
function promotion.run(from, to)
  local due, jobs = {}, {}
  for _, state in ipairs(TIMED) do
    read_due(context.prefix .. 'in:' .. state, due, from, to)
  end
  table.sort(due, is_earlier)
  for i, row in ipairs(due) do
    if i > PAGE or context.bytes > context.max_bytes then
      break
    end
    local job = find.body(row.origin)
    if job then
      jobs[#jobs + 1] = job
    else
      call('ZREM', row.set, row.origin)
      context.count('destroyed')
    end
  end
  promotion.queue(jobs)
  return #jobs
end

return promotion

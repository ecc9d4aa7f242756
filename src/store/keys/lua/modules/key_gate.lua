-- Decides, for each job with a key that a worker takes, whether it may start or is held (key_line.lua).

local context, key_limit, key_line, queue = use('context'), use('key_limit'), use('key_line'), use('queue')
local SLOT, HELD, PLACE = key_line.SLOT, key_line.HELD, key_line.PLACE

local key_gate = {}

-- An entry with more values than this is invalid, and could not be added to the stream again.
local MAX_VALUES = 2004

-- What is known of each key: how many `slots` are taken; `is_new`, if its line has nothing else; `has_held`;
-- `has_spent`, of its rate; and `has_changed`, if held jobs may have their turn.
local keys, names, held

-- Call this first, with all the jobs that are to be asked about.
function key_gate.open(jobs)
  local scores = {}
  keys, names, held = {}, {}, {}
  for _, job in ipairs(jobs) do
    if job.key and not keys[job.key] then
      keys[job.key], names[#names + 1] = { slots = false, is_new = false }, job.key
    end
  end
  -- Redis searches a small sorted set from its start, so the members come last first.
  table.sort(names)
  for i = 1, #names do
    scores[2 * i - 1], scores[2 * i] = '0', names[#names + 1 - i]
  end
  if names[1] and redis.call('ZADD', key_line.INDEX, 'NX', unpack(scores)) == #names then
    for _, key in pairs(keys) do
      key.slots, key.is_new = 0, true
    end
  end
  context.exists.lines = nil
  if names[1] and queue.has_controls then
    use('key_state').prefetch(names)
  end
end

local function is_behind_others(job, key, limit, has_slot)
  if has_slot and limit ~= 1 then
    return false
  elseif not has_slot then
    key.slots = key.slots or key_line.count(job.key, SLOT)
    if key.slots >= (limit or math.huge) then
      return true
    end
  end
  return not key.is_new and (key_line.has_earlier(job.key, HELD, job.origin)
    or limit == 1 and key_line.has_earlier(job.key, PLACE, job.origin))
end

local function take_turn(job, is_starting)
  local name, key = job.key, keys[job.key]
  -- A worker only checks it, and it has its turn once it has replaced what it is to replace.
  if job.replaces then
    key.is_new, key.has_changed = false, true
    key_limit.keep_place(job)
    return true
  end
  if queue.is_sorted then
    key_line.weigh(job)
  end
  local has_slot = not key.is_new and key_line.has(name, SLOT, job.origin)
  local is_open = not queue.gates_keys or use('key_state').allowance(name) > 0
  local may_start = is_open and not is_behind_others(job, key, key_limit.per_key(name), has_slot)
  local had_place = (job.record or queue.is_sorted) and not has_slot and not key.is_new
    and key_line.remove(name, PLACE, job.origin)
  if not may_start then
    key_line.add(name, HELD, job.origin)
    if has_slot then
      key_line.remove(name, SLOT, job.origin)
    end
    if queue.is_sorted then
      key_limit.hurry_those_ahead(job)
    end
    key.is_new, key.has_held, key.slots = false, true, not has_slot and key.slots or nil
    key.has_changed = key.has_changed or has_slot or had_place or not is_open
    return false
  elseif not has_slot then
    key_line.add(name, SLOT, job.origin)
    key.slots = key.slots + 1
  end
  if is_starting and queue.gates_keys then
    key.has_spent = use('key_state').spend(name, job.origin) or key.has_spent
  end
  return true
end

-- Gives whether the job may stay in the stream. Its key is charged only if it `is_starting`.
function key_gate.pass(job, is_starting)
  local key = keys[job.key]
  if #job.fields > MAX_VALUES then
    key.has_changed = true
    return true
  elseif key.is_new and key.slots == 0 and not (queue.gates_keys or job.replaces)
    and redis.pcall('ZADD', key_line.PREFIX .. job.key, '0', SLOT .. job.origin) == 1 then
    -- The usual case: it is its key's only job.
    key.slots = 1
    return true
  end
  local succeeded, result = use('isolate').try(take_turn, job, is_starting)
  if not succeeded then
    use('endings').finish(job, { state = 'dead', reason = 'its key cannot be used: ' .. result })
  elseif not result then
    held[#held + 1] = job
  end
  return succeeded and result
end

local function wake_when_open(name)
  local starts, opens_at = use('key_state').allowance(name)
  if (starts > 0 or opens_at) and key_line.first(name, HELD, 1)[1] then
    use('timers').bring_forward('refill:' .. name, starts > 0 and context.now or opens_at)
  end
end

-- Parks the jobs that have been held.
function key_gate.close()
  local changed, longer = {}, {}
  if held[1] then
    use('transition')(held, 'held')
  end
  for _, name in ipairs(names) do
    local key = keys[name]
    if key.has_changed then
      changed[#changed + 1] = name
    elseif key.has_held then
      longer[#longer + 1] = name
    end
    if key.has_spent and not key.is_new then
      wake_when_open(name)
    end
  end
  if changed[1] then
    key_limit.refill(changed)
  end
  key_line.index(longer)
end

return key_gate

-- Which of a key's jobs are let through to the stream. The others are held (key_line.lua).
--
--   active:KEY   set of the key's jobs that have been let through. They are in the stream, but one
--                may wait for its throttled handler, or on an ordered queue be retrying, or be dead with block_on_dead.
--   keys         set of the keys that have such jobs, or held ones
--
-- A job that was let through can wait long in the stream. So whatever else keeps a key's jobs from
-- starting (key_state.lua) is asked when a worker takes one.

local context, isolate, key_line, state = use('context'), use('isolate'), use('key_line'), use('state')
local call, KEYS_IN_USE = redis.call, context.prefix .. 'keys'
local ACTIVE, HELD, FRONT = context.prefix .. 'active:', key_line.HELD, key_line.FRONT

local key_limit = {}

-- Without per_key, so many of a line are let through at once, or it would fill the stream ahead of other keys.
local WINDOW = 100

-- How many held jobs this call may still look at.
local budget = 1000

local function per_key(name)
  if state.has_controls then
    return use('key_state').per_key(name)
  end
  return state.limits.per_key
end

function key_limit.runs_in_order(name)
  return per_key(name) == 1
end

-- How many may be let through now. If the key is closed, it also gives when to look again, if ever, and true.
local function room_of(name)
  local slots = per_key(name) or state.gates_keys and WINDOW
  local room = slots and slots - call('SCARD', ACTIVE .. name) or math.huge
  if room <= 0 or not state.gates_keys then
    return room
  end
  local starts, opens_at = use('key_state').allowance(name)
  return math.min(room, starts), starts == 0 and opens_at, starts == 0
end

-- Lets held jobs through while there is room. They join the back of the stream, so keys take turns.
-- `has_front` is false if the key is known to have no jobs in front.
function key_limit.refill(name, has_front)
  local place, taken = use('place'), 0
  local room, opens_at, is_closed = room_of(name)
  has_front = has_front ~= false
  -- Of a closed key, it only drops the first jobs if they have ended.
  while room > 0 or is_closed do
    if budget <= 0 or context.bytes > context.max_bytes then
      opens_at = context.now
      break
    end
    local origin
    origin, has_front = key_line.pop(name, has_front)
    if not origin then
      opens_at, taken = nil, 0
      if context.has_key('lines') then
        call('ZREM', key_line.LINES, name)
      end
      if call('EXISTS', ACTIVE .. name) == 0 then
        call('SREM', KEYS_IN_USE, name)
      end
      break
    elseif is_closed and call('HEXISTS', context.prefix .. 'parked', origin) == 1 then
      key_line.put_in_front(name, origin)
      break
    end
    budget, taken = budget - 1, taken + 1
    local job = not is_closed and place.read_parked(origin)
    if job then
      place.add_again(job)
      call('HDEL', context.prefix .. 'parked', origin)
      room = room - 1
      if state.limits_keys then
        call('SADD', ACTIVE .. name, origin)
      end
    end
  end
  key_line.count(name, -taken)
  if opens_at then
    use('timers').bring_forward('refill:' .. name, opens_at)
  end
end

-- Frees the slots of jobs that leave the stream. The two lists describe the same jobs.
function key_limit.release(names, origins)
  local lists, fronts = {}, {}
  for i = 1, #names do
    lists[2 * i - 1], lists[2 * i], fronts[i] = ACTIVE .. names[i], HELD .. names[i], FRONT .. names[i]
    isolate.or_warn(origins[i], 'free its key', call, 'SREM', lists[2 * i - 1], origins[i])
  end
  local has_fronts = call('EXISTS', unpack(fronts)) > 0
  if not has_fronts and call('EXISTS', unpack(lists)) == 0 then
    return call('SREM', KEYS_IN_USE, unpack(names))
  end
  if state.has_controls then
    use('key_state').prefetch(names)
  end
  for i = 1, #names do
    isolate.or_warn(origins[i], 'let the next job of its key through', key_limit.refill, names[i], has_fronts)
  end
end

-- Puts a job that is parked at the front of its key's line.
function key_limit.readmit(job)
  call('SADD', KEYS_IN_USE, job.key)
  context.exists.keys = true
  key_line.count(job.key, key_line.put_in_front(job.key, job.origin))
end

function key_limit.has_slot(name, origin)
  return call('SISMEMBER', ACTIVE .. name, origin) == 1
end

-- `pass` is what one admission knows: for each key, its free slots in `rooms`, how many of its jobs it
-- has `held`, and whether the key is `waiting` for a time. Gives whether the job may start.
local function take_slot(job, pass)
  local name, active = job.key, ACTIVE .. job.key
  local room = pass.rooms[name] or call('EXISTS', HELD .. name, FRONT .. name) > 0 and 0
    or (per_key(name) or math.huge) - call('SCARD', active)
  local is_open = not state.gates_keys or use('key_state').allowance(name) > 0
  if room > 0 and is_open then
    pass.rooms[name] = room - call('SADD', active, job.origin)
  else
    pass.rooms[name] = 0
    local has_slot = key_limit.has_slot(name, job.origin)
    if not (has_slot and is_open) then
      if has_slot then
        key_line.put_in_front(name, job.origin)
        call('SREM', active, job.origin)
      else
        call('RPUSH', HELD .. name, job.origin)
      end
      pass.held[name], pass.waiting[name] = (pass.held[name] or 0) + 1, pass.waiting[name] or not is_open
      return false
    end
  end
  if state.gates_keys and use('key_state').spend(name) then
    pass.waiting[name] = true
  end
  return true
end

-- Lets jobs through or holds them, in their order. A job that may not run gets `is_held`, or `fault`.
function key_limit.admit(jobs)
  local names, held, pass = {}, {}, { rooms = {}, held = {}, waiting = {} }
  for i = 1, #jobs do
    if not pass.rooms[jobs[i].key] then
      names[#names + 1], pass.rooms[jobs[i].key] = jobs[i].key, 0
    end
  end
  if state.has_controls then
    use('key_state').prefetch(names)
  end
  local are_new = call('SADD', KEYS_IN_USE, unpack(names)) == #names
  for _, name in ipairs(names) do
    pass.rooms[name] = are_new and (per_key(name) or math.huge) or nil
  end
  context.exists.keys = true
  for i = 1, #jobs do
    local job = jobs[i]
    local succeeded, result = isolate.try(take_slot, job, pass)
    if not succeeded then
      job.fault = 'its key cannot be used: ' .. result
    elseif not result then
      job.is_held, held[#held + 1] = true, job
      if job.expires_in then
        use('timers').watch_expiry(job.origin)
      end
    end
  end
  if held[1] then
    use('place').park(held)
  end
  for name, count in pairs(pass.held) do
    key_line.count(name, count)
  end
  for name, is_waiting in pairs(pass.waiting) do
    if is_waiting and call('ZSCORE', key_line.LINES, name) then
      local starts, opens_at = use('key_state').allowance(name)
      if starts > 0 or opens_at then
        use('timers').bring_forward('refill:' .. name, starts > 0 and context.now or opens_at)
      end
    end
  end
end

return key_limit

-- The limit per key.
--
--   active:KEY   set of the key's jobs that have been let through, and are in the stream
--   held:KEY     list of those that wait behind them, parked. One that has ended meanwhile stays
--                listed until its turn, since finding it would take a scan.
--   keys         set of the keys that have either

local context, isolate = use('context'), use('isolate')
local call, KEYS_IN_USE = redis.call, context.prefix .. 'keys'
local ACTIVE, HELD = context.prefix .. 'active:', context.prefix .. 'held:'
local per_key = use('state').limits.per_key

local key_limit = {}

-- How many held jobs this call may still look at.
local budget = 1000

-- Lets held jobs through while there is room. They join the back of the stream, so keys take turns.
function key_limit.refill(name)
  local active, place = ACTIVE .. name, use('place')
  local room = per_key and per_key - call('SCARD', active) or math.huge
  while room > 0 do
    if budget <= 0 or context.bytes > context.max_bytes then
      return use('timers').set('refill:' .. name, context.now)
    end
    budget = budget - 1
    local origin = call('LPOP', HELD .. name)
    if not origin then
      if call('EXISTS', active) == 0 then
        call('SREM', KEYS_IN_USE, name)
      end
      return
    end
    local job = place.read_parked(origin)
    if job then
      place.add_again(job)
      call('HDEL', context.prefix .. 'parked', origin)
      room = room - 1
      if per_key then
        call('SADD', active, origin)
      end
    end
  end
end

-- Frees the slots of jobs that leave the stream. The two lists describe the same jobs.
function key_limit.release(names, origins)
  local lists = {}
  for i = 1, #names do
    lists[2 * i - 1], lists[2 * i] = ACTIVE .. names[i], HELD .. names[i]
    isolate.or_warn(origins[i], 'free its key', call, 'SREM', lists[2 * i - 1], origins[i])
  end
  if call('EXISTS', unpack(lists)) == 0 then
    return call('SREM', KEYS_IN_USE, unpack(names))
  end
  for i = 1, #names do
    isolate.or_warn(origins[i], 'let the next job of its key through', key_limit.refill, names[i])
  end
end

-- `rooms` has the free slots of the keys that this call has looked at. Gives whether the job got one.
local function take_slot(job, rooms)
  local name, active = job.key, ACTIVE .. job.key
  local room = rooms[name] or call('EXISTS', HELD .. name) == 1 and 0 or per_key - call('SCARD', active)
  if room > 0 then
    rooms[name] = room - call('SADD', active, job.origin)
    return true
  end
  rooms[name] = 0
  if call('SISMEMBER', active, job.origin) == 1 then
    return true
  end
  call('RPUSH', HELD .. name, job.origin)
  return false
end

-- Lets jobs through or holds them, in their order. A job that may not run gets `is_held`, or `fault`.
function key_limit.admit(jobs)
  local names, rooms, held = {}, {}, {}
  for i = 1, #jobs do
    local name = jobs[i].key
    if not rooms[name] then
      names[#names + 1], rooms[name] = name, per_key
    end
  end
  if call('SADD', KEYS_IN_USE, unpack(names)) < #names then
    rooms = {}
  end
  context.exists.keys = true
  for i = 1, #jobs do
    local job = jobs[i]
    local succeeded, result = isolate.try(take_slot, job, rooms)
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
end

return key_limit

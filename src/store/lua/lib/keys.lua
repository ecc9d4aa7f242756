-- The limit per key.
--
--   active:KEY   set of the key's jobs that have been let through, and are in the stream
--   held:KEY     list of those that wait behind them, parked
--   keys         set of the keys that have either

local function is_room_for(name)
  return not flow().per_key or call('SCARD', key('active:' .. name)) < flow().per_key
end

-- Lets held jobs through while there is room. They join the back of the stream, so keys take turns.
-- Gives true if there is more to do.
local function refill(name)
  for round = 1, 100 do
    if round > 2 and bytes_moved > MAX_BYTES then
      break
    end
    local origin = is_room_for(name) and call('LPOP', key('held:' .. name))
    if not origin then
      if call('EXISTS', key('active:' .. name), key('held:' .. name)) == 0 then
        call('SREM', key('keys'), name)
      end
      return false
    end
    local job = read_parked(origin)
    if job then
      add_again(origin, job.fields)
      call('HDEL', key('parked'), origin)
      if flow().per_key then
        call('SADD', key('active:' .. name), origin)
      end
    end
  end
  return true
end

-- Keys that are known to be full. It saves most of the work on a long run of one key's jobs.
local full_keys = {}

-- A job is `slotless` if it is known to be in neither of its key's lists.
append(on_vacate, function(job)
  if not job.key or job.slotless or not in_use('keys') then
    return
  end
  if job.entry then
    call('SREM', key('active:' .. job.key), job.origin)
  else
    call('LREM', key('held:' .. job.key), 1, job.origin)
  end
  full_keys[job.key] = nil
  refill(job.key)
end)

-- Says whether a job may run now. If not, it has been held.
local function take_key_slot(job)
  local active, held = key('active:' .. job.key), key('held:' .. job.key)
  if job.record and call('SISMEMBER', active, job.origin) == 1 then
    return true
  end
  if not full_keys[job.key] then
    if call('SISMEMBER', active, job.origin) == 1 or (is_room_for(job.key) and call('EXISTS', held) == 0) then
      call('SADD', active, job.origin)
      call('SADD', key('keys'), job.key)
      known_keys.keys = true
      return true
    end
    full_keys[job.key] = true
  end
  call('RPUSH', held, job.origin)
  job.slotless = true
  set_aside(job)
  return false
end

-- What, beside per_key, decides whether a key's jobs may start.
--
--   controls   hash: key -> JSON of what lasts until an operator changes it: paused, disabled, and
--              `overrides` of per_key and rate, where a null lifts the limit
--   key:KEY    hash that expires when it no longer matters: started_at, of its last start, and how many
--              intervals of its rate were `used` then (pacing.lua); hold_until and cleared_until;
--              failures (in a row), failing_since, open_until and probe (key_failures.lua)

local context, queue = use('context'), use('queue')
local call, NOW, limits = redis.call, context.now, queue.limits

local key_state = { CONTROLS = context.prefix .. 'controls', PREFIX = context.prefix .. 'key:' }

local NONE = {}
local controls, loaded = {}, {}

-- Reads the controls of many keys with one command.
function key_state.prefetch(names)
  for i, json in ipairs(queue.has_controls and call('HMGET', key_state.CONTROLS, unpack(names)) or NONE) do
    controls[names[i]] = controls[names[i]] or json and cjson.decode(json) or NONE
  end
end

function key_state.controls(name)
  if not controls[name] then
    key_state.prefetch({ name })
  end
  return controls[name] or NONE
end

-- From now on, each key is asked whether its jobs may start.
function key_state.gate_keys()
  call('HSET', context.runtime, 'controls', '1')
  queue.has_controls, queue.gates_keys, queue.limits_keys, queue.is_restricted = true, true, true, true
end

-- `change` alters a copy of the key's controls.
function key_state.change_controls(name, change)
  local own = cjson.decode(call('HGET', key_state.CONTROLS, name) or '{}')
  change(own)
  if next(own) then
    call('HSET', key_state.CONTROLS, name, cjson.encode(own))
    key_state.gate_keys()
  else
    call('HDEL', key_state.CONTROLS, name)
  end
  controls[name] = own
end

local function limit_of(name, kind, declared)
  local own = (key_state.controls(name).overrides or NONE)[kind]
  if own == nil then
    return declared
  end
  return own ~= cjson.null and own
end

function key_state.per_key(name)
  return limits.ordered and 1 or limit_of(name, 'per_key', limits.per_key)
end

-- The numbers in the key's hash. A missing one is 0.
function key_state.of(name)
  if not loaded[name] then
    local names = { 'started_at', 'used', 'hold_until', 'cleared_until', 'failures', 'failing_since', 'open_until' }
    loaded[name] = {}
    for i, value in ipairs(call('HMGET', key_state.PREFIX .. name, unpack(names))) do
      loaded[name][names[i]] = tonumber(value) or 0
    end
  end
  return loaded[name]
end

-- Sets fields of the key's hash, and keeps it for at least `ttl` milliseconds.
function key_state.save(name, ttl, fields)
  local key, own, values = key_state.PREFIX .. name, key_state.of(name), {}
  for field, value in pairs(fields) do
    own[field], values[#values + 1], values[#values + 2] = value, field, value
  end
  call('HSET', key, unpack(values))
  if call('PTTL', key) < ttl then
    call('PEXPIRE', key, math.max(math.ceil(ttl), 1))
  end
end

-- Holds a key for so many milliseconds. `field` says what for.
function key_state.hold(name, field, duration)
  key_state.save(name, duration, { [field] = NOW + duration })
  if limits.hold ~= 'key' then
    queue.keys_throttled_until = math.max(queue.keys_throttled_until, NOW + duration)
    call('HSET', context.runtime, 'keys_throttled_until', queue.keys_throttled_until)
    key_state.gate_keys()
  end
end

function key_state.is_breaker_open(name)
  return limits.key_breaker and key_state.of(name).failures >= limits.key_breaker.failures
end

-- The key's burst and interval, and how much of its rate is used. Gives nil if it has no rate.
local function pace(name)
  local rate = limit_of(name, 'rate', limits.per_key_rate)
  if rate then
    local own, burst, interval = key_state.of(name), use('pacing').of(rate)
    return burst, interval, math.max(own.used * interval - math.max(context.now_us - own.started_at, 0), 0)
  end
end

-- How many of the key's jobs may start now. If none, it also gives when one may, unless that is up to an operator.
function key_state.allowance(name)
  local own = key_state.controls(name)
  if own.paused or own.disabled then
    return 0
  end
  local most = math.huge
  if limits.hold == 'key' or queue.keys_throttled_until > NOW then
    local times, is_open = key_state.of(name), key_state.is_breaker_open(name)
    local opens_at = math.max(times.hold_until, times.cleared_until, is_open and times.open_until or 0)
    if opens_at > NOW then
      return 0, opens_at
    end
    most = is_open and 1 or most
  end
  local burst, interval, used = pace(name)
  if burst then
    local starts, wait = use('pacing').allowance(burst, interval, used)
    return math.min(most, starts), NOW + wait
  end
  return most
end

-- For how many more milliseconds the key's hash matters, apart from its failures.
function key_state.time_left(name)
  local _, _, used = pace(name)
  return math.max(key_state.of(name).hold_until - NOW, key_state.of(name).cleared_until - NOW, (used or 0) / 1000)
end

-- Counts a start. Gives whether that has used up something that only time gives back.
function key_state.spend(name, origin)
  local burst, interval, used = pace(name)
  if burst then
    used = math.ceil(used + interval)
    key_state.save(name, used / 1000, { started_at = context.now_us, used = used / interval })
  end
  local is_probe = key_state.is_breaker_open(name)
  if is_probe then
    -- One job in each cooldown finds out whether the upstream is back.
    key_state.save(name, limits.key_breaker.cooldown_ms, { open_until = NOW + limits.key_breaker.cooldown_ms,
      probe = origin })
  end
  return burst or is_probe
end

-- For a job that was counted as a start, and then did not start.
function key_state.give_back(name, origin)
  local burst, interval, used = pace(name)
  if burst then
    key_state.save(name, 1, { started_at = context.now_us, used = math.max(used / interval - 1, 0) })
  end
  if key_state.is_breaker_open(name) and call('HGET', key_state.PREFIX .. name, 'probe') == origin then
    key_state.save(name, 1, { open_until = NOW, probe = '' })
  end
end

return key_state

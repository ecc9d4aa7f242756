-- Holding one key for its upstream's sake, as breaker.lua does for a queue, and disabling it.

local context, key_state, queue = use('context'), use('key_state'), use('queue')
local call, NOW, limits = redis.call, context.now, queue.limits

local key_failures = {}

local MAX_HOLD = 300000
-- Failures that are further apart than this, and than disable_after, are not in a row.
local MEMORY = 3600000

function key_failures.throttle(name, delay)
  context.count('throttled')
  key_state.hold(name, 'hold_until', math.max(math.min(delay, MAX_HOLD), key_state.of(name).hold_until - NOW))
end

local function announce(name, reason)
  local payload = cjson.encode({ queue = use('stream').queue(), key = name, reason = reason })
  use('on_dead').add(limits.on_disabled, '', payload)
end

-- Holds the key's jobs until an operator resumes it, and tells the application once.
function key_failures.disable(name, reason)
  if not key_state.controls(name).disabled then
    key_state.change_controls(name, function(own)
      own.disabled = { at = string.format('%d', NOW), reason = reason }
    end)
    context.count('keys_disabled')
    if limits.on_disabled then
      use('isolate').or_warn(name, 'add the job for on_disabled', announce, name, reason)
    end
  end
end

-- Counts a failed attempt. `may_be_outage` is false for one that only the job is to blame for. Gives true
-- if the key's upstream is taken to be down.
function key_failures.failure(name, may_be_outage)
  local own, breaker, patience = key_state.of(name), limits.key_breaker, limits.disable_after_ms
  local since = own.failing_since > 0 and own.failing_since or NOW
  local ttl = math.max(MEMORY, patience or 0, breaker and 2 * breaker.cooldown_ms or 0)
  local was_open = key_state.is_breaker_open(name)
  key_state.save(name, ttl, { failing_since = since, failures = own.failures + (may_be_outage and 1 or 0) })
  if patience and NOW - since >= patience then
    key_failures.disable(name, 'its jobs have kept failing for all of disable_after')
  end
  if not (may_be_outage and key_state.is_breaker_open(name)) then
    return false
  end
  key_state.save(name, ttl, { open_until = NOW + breaker.cooldown_ms, probe = '' })
  context.count('breaker_opened', was_open and 0 or 1)
  return true
end

-- Ends a key's run of failures. With `and_hold`, it ends a hold by the upstream too.
function key_failures.forget(name, and_hold)
  local key, own = key_state.PREFIX .. name, key_state.of(name)
  if own.failing_since > 0 or and_hold then
    call('HDEL', key, 'failures', 'failing_since', 'open_until', and_hold and 'hold_until' or 'failures')
    own.failures, own.failing_since, own.open_until = 0, 0, 0
    own.hold_until = and_hold and 0 or own.hold_until
    call('PEXPIRE', key, math.max(math.ceil(key_state.time_left(name)), 1))
  end
end

return key_failures

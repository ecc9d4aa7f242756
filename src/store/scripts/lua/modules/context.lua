-- The state of one call: its queue, its inputs and its time.
--
-- KEYS[1] is the queue's stream. The queue's other keys are made from it, so they share its cluster
-- slot. ARGV[1] is a MessagePack map of named inputs, and then `true` if other queues may be on other
-- shards. The other arguments are opaque bytes.
--
-- A script that fails is not rolled back. So each writes a job's new place before it removes the
-- old one.

local call = redis.call
local stream, clock = KEYS[1], call('TIME')
local now_us = clock[1] * 1000000 + clock[2]
local input, is_sharded = cmsgpack.unpack(ARGV[1])

local context = {
  stream = stream,
  -- What the queue's other keys start with.
  prefix = stream .. ':',
  -- Two hashes: what people have set, and what the scripts keep track of.
  config = stream .. ':config',
  runtime = stream .. ':runtime',
  group = 'workers',
  input = input,
  is_sharded = is_sharded,
  now = math.floor(now_us / 1000),
  now_us = now_us,
  -- The bytes of jobs that this call has copied. Loops that move jobs stop at `max_bytes`.
  bytes = 0,
  max_bytes = 4194304,
  -- Whether a key exists, for those that have been asked about.
  exists = {},
  -- The stream's last entry before this call added follow-ups to it, if it has.
  last_before_follow_ups = nil,
}

-- Adds to one of the queue's totals.
function context.count(name, amount)
  if amount ~= 0 then
    call('HINCRBY', stream .. ':stats', name, amount or '1')
  end
end

-- Asked once per call, so a feature that is not in use costs next to nothing.
function context.has_key(name)
  local exists = context.exists
  if exists[name] == nil then
    exists[name] = call('EXISTS', stream .. ':' .. name) == 1
  end
  return exists[name]
end

return context

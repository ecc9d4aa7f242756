-- The fields of the hash `state` that decide whether jobs may start. It is read once per call.
--
--   limits       JSON, as the workers' configuration declares them
--   overrides    JSON, as an operator set them. A null lifts a limit.
--   paused       set while the queue is paused
--   hold_until   no job starts before this, because the upstream asked for that
--   epoch:NAME   the worker's calls from before this epoch are ignored
--   controls     set while some key has controls (key_state.lua) or is throttled, and until the held jobs are through
--   keys_throttled_until   no key is throttled after this
--   throttled_handlers     MessagePack: for each handler, the time before which it is to start no job
--   keep         see retention.lua
--   direct, pulse, direct_pulse   see direct.lua

local context = use('context')

local fields = redis.call('HMGET', context.prefix .. 'state', 'limits', 'overrides', 'paused', 'hold_until',
  'epoch:' .. (context.input.consumer or ''), 'direct', 'pulse', 'direct_pulse', 'controls', 'keys_throttled_until',
  'throttled_handlers', 'keep')

-- The limits that apply: those of job/limits.rs, each absent or false if there is none.
local limits = fields[1] and fields[1] ~= '{}' and cjson.decode(fields[1]) or {}
if fields[2] then
  for name, value in pairs(cjson.decode(fields[2])) do
    limits[name] = value ~= cjson.null and value
  end
end
if limits.shared and limits.shared_limit ~= nil then
  limits.shared.limit = limits.shared_limit
  limits.shared = limits.shared_limit and limits.shared
end

if limits.ordered then
  limits.per_key = 1
end
if limits.hold == 'key' then
  limits.key_breaker, limits.breaker = limits.breaker, nil
end

-- Whether something other than per_key may keep a key's jobs from starting.
local gates_keys = (limits.per_key_rate or limits.hold == 'key' or fields[9]) and true
local hold_until = tonumber(fields[4]) or 0

local throttled_handlers
for handler, time in pairs(fields[11] and cmsgpack.unpack(fields[11]) or {}) do
  if time > context.now then
    throttled_handlers = throttled_handlers or {}
    throttled_handlers[handler] = time
  end
end

return {
  limits = limits,
  is_declared = fields[1] and true,
  has_controls = fields[9] and true,
  gates_keys = gates_keys,
  limits_keys = gates_keys or limits.per_key and true,
  is_paused = fields[3] and true,
  hold_until = hold_until,
  keys_throttled_until = tonumber(fields[10]) or 0,
  throttled_handlers = throttled_handlers,
  keep = fields[12],
  epoch = tonumber(fields[5]) or 0,
  allows_direct = fields[6] and fields[7] == fields[8],
  -- Whether anything at all may stand between a job and a free slot.
  is_restricted = (limits.limit or limits.rate or limits.per_key or limits.breaker or limits.shared or gates_keys
    or fields[3] or hold_until > context.now or context.input.expects_limits and not fields[1]) and true,
}

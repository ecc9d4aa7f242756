-- What decides whether a queue's jobs may start. It is read once per call. From the hash `config`:
--
--   limits       JSON, as the workers' configuration declares them
--   overrides    JSON, as an operator set them. A null lifts a limit.
--   paused       set while the queue is paused
--   paused_types   MessagePack: for each type that is paused, the time at which its jobs are parked. That is after
--                timers.NEVER, and differs for each pause.
--   keep         see retention.lua
--
-- And from `runtime`:
--
--   hold_until, cleared_until   no job starts before these, for the upstream's sake or for a clear
--   epoch:NAME             the worker's calls from before this epoch are ignored
--   controls               set while some key has controls (key_state.lua) or is held, and until the held jobs are
--                          through
--   keys_throttled_until   no key is held after this
--   throttled_handlers     MessagePack: for each handler, the time before which it is to start no job
--   sorts_until            set while the queue sorts its jobs by priority (order.lua)
--   direct, admitted, unlogged   see direct.lua, admission.lua and duplicates.lua

local context = use('context')

local declared, overrides, paused, keep, paused_types = unpack(redis.call('HMGET', context.config, 'limits',
  'overrides', 'paused', 'keep', 'paused_types'))
local hold_until, cleared_until, epoch, controls, keys_throttled_until, handlers, direct, admitted, unlogged, sorts =
  unpack(redis.call('HMGET', context.runtime, 'hold_until', 'cleared_until', 'epoch:' .. (context.input.consumer or ''),
    'controls', 'keys_throttled_until', 'throttled_handlers', 'direct', 'admitted', 'unlogged', 'sorts_until'))

-- The limits that apply: those of job/limits.rs, each absent or false if there is none.
local limits = declared and declared ~= '{}' and cjson.decode(declared) or {}
if overrides then
  for name, value in pairs(cjson.decode(overrides)) do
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
local gates_keys = (limits.per_key_rate or limits.hold == 'key' or controls) and true
hold_until, cleared_until = tonumber(hold_until) or 0, tonumber(cleared_until) or 0

local throttled_handlers
if handlers then
  for handler, time in pairs(cmsgpack.unpack(handlers)) do
    if time > context.now then
      throttled_handlers = throttled_handlers or {}
      throttled_handlers[handler] = time
    end
  end
end

return {
  limits = limits,
  is_declared = declared and true,
  has_controls = controls and true,
  gates_keys = gates_keys,
  limits_keys = gates_keys or limits.per_key and true,
  is_paused = paused and true,
  paused_types = paused_types and cmsgpack.unpack(paused_types) or nil,
  hold_until = hold_until,
  cleared_until = cleared_until,
  keys_throttled_until = tonumber(keys_throttled_until) or 0,
  throttled_handlers = throttled_handlers,
  keep = keep,
  epoch = tonumber(epoch) or 0,
  is_sorted = (sorts or limits.priorities) and true,
  allows_direct = direct and true,
  admitted = admitted or '0-0',
  unlogged = tonumber(unlogged),
  -- Whether anything at all may stand between a job and a free slot.
  is_restricted = (limits.limit or limits.rate or limits.per_key or limits.breaker or limits.shared or gates_keys
    or paused or paused_types or hold_until > context.now or cleared_until > context.now
    or context.input.expects_limits and not declared) and true,
}

-- A queue's limits, from these fields of `state`:
--   limits       JSON, as the workers' configuration declares them
--   overrides    JSON, as an operator set them. A null lifts a limit.
--   paused       set while the queue is paused
--   hold_until   no job starts before this, because the upstream asked for that

local flow_read

local function flow()
  if not flow_read then
    local state = call('HMGET', key('state'), 'limits', 'overrides', 'paused', 'hold_until')
    local limits = state[1] and cjson.decode(state[1]) or {}
    for name, value in pairs(state[2] and cjson.decode(state[2]) or {}) do
      limits[name] = value ~= cjson.null and value
    end
    if limits.shared and limits.shared_limit ~= nil then
      limits.shared.limit = limits.shared_limit
      limits.shared = limits.shared_limit and limits.shared
    end
    limits.declared, limits.paused = state[1] and true, state[3]
    limits.hold_until = tonumber(state[4]) or 0
    flow_read = limits
  end
  return flow_read
end

-- Lists a queue's live workers.
--
-- Reply   {name, ms since its last heartbeat, its report}...

local context = use('context')
local call, PREFIX, NOW = redis.call, context.prefix, context.now

local alive, rows = call('ZRANGE', PREFIX .. 'workers', NOW, '+inf', 'BYSCORE', 'LIMIT', 0, 1000, 'WITHSCORES'), {}
for i = 1, #alive, 2 do
  local fields = call('HMGET', PREFIX .. 'state', 'lease:' .. alive[i], 'worker:' .. alive[i])
  rows[#rows + 1] = { alive[i], math.max(NOW - alive[i + 1] + (fields[1] or 0), 0), fields[2] or '{}' }
end
return rows

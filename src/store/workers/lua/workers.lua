-- Lists a queue's live workers.
--
-- Reply   {name, ms since its last heartbeat, its report}...

local roster, NOW = use('roster'), use('context').now

local alive, rows = redis.call('ZRANGE', roster.KEY, NOW, '+inf', 'BYSCORE', 'LIMIT', 0, 1000, 'WITHSCORES'), {}
for i = 1, #alive, 2 do
  local lease, report = roster.about(alive[i])
  rows[#rows + 1] = { alive[i], math.max(NOW - alive[i + 1] + lease, 0), report }
end
return rows

-- Lists a queue's live workers.
--
-- Reply   {name, ms since its last heartbeat, its report}...

local alive, rows = call('ZRANGE', key('workers'), NOW, '+inf', 'BYSCORE', 'LIMIT', 0, 1000, 'WITHSCORES'), {}
for i = 1, #alive, 2 do
  local state = call('HMGET', key('state'), 'lease:' .. alive[i], 'worker:' .. alive[i])
  append(rows, { alive[i], math.max(NOW - alive[i + 1] + (state[1] or 0), 0), state[2] or '{}' })
end
return rows

-- Lists a queue's live workers.
--
-- Reply   {name, ms since its last heartbeat, its report}...

local roster, NOW = use('roster'), use('context').now

local rows = {}
for _, name in ipairs(redis.call('ZRANGE', roster.KEY, NOW, '+inf', 'BYSCORE', 'LIMIT', 0, 1000)) do
  local left, lease, report = roster.time_left(name), roster.about(name)
  rows[#rows + 1] = left >= 0 and { name, math.max(lease - left, 0), report } or nil
end
return rows

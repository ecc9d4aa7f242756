-- Declares a queue's limits. Overrides are left as they are.
--
-- Inputs  ttl, starting
-- Args    the limits, as JSON
-- Reply   what lib/declare.lua gives

local limits = next_arg()
local verdict = declare('limits', limits)
if verdict == 'installed' then
  call('HSET', key('state'), 'limits', limits)
  ring()
end
return verdict

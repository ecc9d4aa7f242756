-- An operator removes one schedule.
--
-- Inputs  name
-- Reply   1 if there was one, or -1 if a live process declares it

local context, schedules = use('context'), use('schedules')
local call, input, RUNTIME = redis.call, context.input, context.runtime

if schedules.is_declared(input.name) then
  return -1
elseif call('SISMEMBER', schedules.KEY .. ':declared', input.name) == 1 then
  -- So that it comes back with a process that does declare it.
  call('HDEL', RUNTIME, 'schedules:id')
end
return schedules.remove(input.name)

-- An operator removes one schedule.
--
-- Inputs  name
-- Reply   1 if there was one, or -1 if a live process declares it

local context, schedules = use('context'), use('schedules')
local call, input, STATE = redis.call, context.input, context.prefix .. 'state'

if schedules.is_declared(input.name) then
  return -1
elseif call('SISMEMBER', schedules.KEY .. ':declared', input.name) == 1 then
  -- So that it comes back with a process that does declare it.
  call('HDEL', STATE, 'schedules:id')
end
return schedules.remove(input.name)

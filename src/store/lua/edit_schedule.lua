-- An operator adds, changes or removes one schedule.
--
-- Inputs  name, first_tick
-- Args    the definition; none removes the schedule
-- Reply   1 if anything changed, or -1 if a live process declares the schedule to remove

local context, schedules = use('context'), use('schedules')
local call, input, STATE = redis.call, context.input, context.prefix .. 'state'

if ARGV[2] then
  schedules.put(input.name, ARGV[2], input.first_tick)
  return 1
end
if schedules.is_declared(input.name) then
  return -1
elseif call('SISMEMBER', schedules.KEY .. ':declared', input.name) == 1 then
  -- So that it comes back with a process that does declare it.
  call('HDEL', STATE, 'schedules:id')
end
return schedules.remove(input.name)

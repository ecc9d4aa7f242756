-- Pauses a schedule, or resumes it.
--
-- Inputs  name; tick, its next one if it is to be resumed
-- Args    to resume it, the definition from which that tick was worked out
-- Reply   0 if the schedule is missing or has another definition, and else 1

local schedules, call, input = use('schedules'), redis.call, use('context').input

local definition = call('HGET', schedules.KEY, input.name)
if not definition or input.tick and definition ~= ARGV[2] then
  return 0
end
if not input.tick or schedules.is_paused(input.name) then
  schedules.set_next(input.name, input.tick or { schedules.PAUSED })
end
return 1

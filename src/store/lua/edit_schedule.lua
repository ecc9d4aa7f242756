-- An operator adds, changes or removes one schedule.
--
-- Inputs  name, first_tick
-- Args    the definition; none removes the schedule
-- Reply   1 if anything changed

if not has_args() then
  return remove_schedule(input.name)
end
put_schedule(input.name, next_arg(), input.first_tick)
return 1

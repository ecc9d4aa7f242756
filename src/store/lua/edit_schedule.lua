-- An operator adds, changes or removes one schedule.
--
-- Inputs  name, first_tick
-- Args    the definition; none removes the schedule
-- Reply   1 if anything changed, or -1 if a live process declares the schedule to remove

if not has_args() then
  if call('SISMEMBER', key('schedules:declared'), input.name) == 1 then
    if (tonumber(call('HGET', key('state'), 'schedules:until')) or 0) >= NOW then
      return -1
    end
    -- So that it comes back with a process that does declare it.
    call('HDEL', key('state'), 'schedules:id')
  end
  return remove_schedule(input.name)
end
put_schedule(input.name, next_arg(), input.first_tick)
return 1

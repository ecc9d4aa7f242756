-- Adds the job for one tick of a schedule, unless another process has, or the schedule has changed.
--
-- Inputs  name, tick, next_tick, no_overlap
-- Args    the definition as it was read, and then the job's fields
-- Reply   'fired', 'skipped' or 'stale'

local name = input.name
local tick = tonumber(call('ZSCORE', key('schedules:next'), name))
if tick ~= input.tick or call('HGET', key('schedules'), name) ~= next_arg() then
  return 'stale'
end
local last = input.no_overlap and call('HGET', key('schedules:last'), name)
local verdict = last and locate(last) and 'skipped' or 'fired'
if verdict == 'fired' then
  call('HSET', key('schedules:last'), name, call('XADD', STREAM, '*', unpack(ARGV, 3)))
end
call('ZADD', key('schedules:next'), input.next_tick, name)
count('ticks_' .. verdict)
flush()
return verdict

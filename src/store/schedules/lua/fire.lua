-- Adds the job for one tick of a schedule, unless another process has, or the schedule has changed.
--
-- Inputs  name, tick, next_tick, no_overlap
-- Args    the definition as it was read, and then the job's fields
-- Reply   'fired', 'skipped' or 'stale'

local context = use('context')
local call, input, KEY = redis.call, context.input, use('schedules').KEY
local name = input.name

if tonumber(call('ZSCORE', KEY .. ':next', name)) ~= input.tick or call('HGET', KEY, name) ~= ARGV[2] then
  return 'stale'
end
local last = input.no_overlap and call('HGET', KEY .. ':last', name)
local verdict = last and use('find').is_unfinished(last) and 'skipped' or 'fired'
if verdict == 'fired' then
  call('HSET', KEY .. ':last', name, call('XADD', context.stream, '*', unpack(ARGV, 3)))
  use('order').note_added(context.stream, { unpack(ARGV, 3) })
end
use('schedules').set_next(name, input.next_tick)
context.count('ticks_' .. verdict)
return verdict

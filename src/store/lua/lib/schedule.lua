-- Schedules.
--
--   schedules        hash: name -> definition, which is opaque here but for its first line, the timing
--   schedules:next   sorted set of the names, by their next tick
--   schedules:last   hash: name -> the job that it last added
--   schedules:declared, schedules:owners   sets: the names that came from a configuration, and the
--                    queues that the workers with that configuration serve

local function put_schedule(name, definition, first_tick)
  local old = call('HGET', key('schedules'), name)
  call('HSET', key('schedules'), name, definition)
  if not old or string.match(old, '^[^\n]*') ~= string.match(definition, '^[^\n]*') then
    call('ZADD', key('schedules:next'), first_tick, name)
  end
end

local function remove_schedule(name)
  call('ZREM', key('schedules:next'), name)
  call('HDEL', key('schedules:last'), name)
  call('SREM', key('schedules:declared'), name)
  return call('HDEL', key('schedules'), name)
end

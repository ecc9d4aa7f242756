-- Schedules.
--
--   schedules        hash: name -> definition, which is opaque here but for its first line, the timing
--   schedules:next   sorted set of the names, by their next tick
--   schedules:last   hash: name -> the job that it last added
--   schedules:declared, schedules:owners   sets: the names that came from a configuration, and the
--                    queues that the workers with that configuration serve

local call, KEY = redis.call, use('context').prefix .. 'schedules'

local schedules = { KEY = KEY }

function schedules.put(name, definition, first_tick)
  local old = call('HGET', KEY, name)
  call('HSET', KEY, name, definition)
  if not old or string.match(old, '^[^\n]*') ~= string.match(definition, '^[^\n]*') then
    call('ZADD', KEY .. ':next', first_tick, name)
  end
end

function schedules.remove(name)
  call('ZREM', KEY .. ':next', name)
  call('HDEL', KEY .. ':last', name)
  call('SREM', KEY .. ':declared', name)
  return call('HDEL', KEY, name)
end

return schedules

-- Schedules.
--
--   schedules        hash: name -> definition, which is opaque here but for its first line, the timing
--   schedules:next   sorted set of the names, by their next tick, which is PAUSED for one that is paused
--   schedules:last   hash: name -> the job that it last added
--   schedules:offset hash: name -> its next tick, and the offset of its time zone that went into that
--   schedules:declared, schedules:owners   sets: the names that came from a configuration, and the
--                    queues that the workers with that configuration serve

local context = use('context')
local call, KEY = redis.call, context.prefix .. 'schedules'

local schedules = { KEY = KEY, PAUSED = 99999999999998 }

function schedules.is_paused(name)
  return tonumber(call('ZSCORE', KEY .. ':next', name)) == schedules.PAUSED
end

-- Whether the configuration of a live process has it.
function schedules.is_declared(name)
  return call('SISMEMBER', KEY .. ':declared', name) == 1
    and (tonumber(call('HGET', context.runtime, 'schedules:until')) or 0) >= context.now
end

-- A tick is its time and, for a schedule with a time zone, the offset of that in seconds.
function schedules.set_next(name, tick)
  call('ZADD', KEY .. ':next', tick[1], name)
  if tick[2] then
    call('HSET', KEY .. ':offset', name, string.format('%d %d', tick[1], tick[2]))
  else
    call('HDEL', KEY .. ':offset', name)
  end
end

function schedules.offset_at(name, time)
  local stored_time, offset = string.match(call('HGET', KEY .. ':offset', name) or '', '^(%d+) (.+)$')
  return tonumber(stored_time) == time and tonumber(offset)
end

function schedules.put(name, definition, first_tick)
  local old = call('HGET', KEY, name)
  call('HSET', KEY, name, definition)
  local is_retimed = old and string.match(old, '^[^\n]*') ~= string.match(definition, '^[^\n]*')
  if not old or is_retimed and not schedules.is_paused(name) then
    schedules.set_next(name, first_tick)
  end
end

function schedules.remove(name)
  call('ZREM', KEY .. ':next', name)
  call('HDEL', KEY .. ':last', name)
  call('HDEL', KEY .. ':offset', name)
  call('SREM', KEY .. ':declared', name)
  return call('HDEL', KEY, name)
end

return schedules

-- The signals in a job's journal: `signals:NAME` counts those with a name, `signal:NAME\tNUMBER` has the payload
-- of each, and `from:ORIGIN` makes a repeat harmless.

local context, journal = use('context'), use('journal')
local call, STREAM = redis.call, context.stream

local signals = {}

local MAX_PASSED_BYTES = 65536

local function append(origin, name, payload)
  local key = journal.key(STREAM, origin)
  journal.open(origin)
  journal.grow(STREAM, origin, #payload + #name + 64)
  call('HSET', key, 'signal:' .. name .. '\t' .. call('HINCRBY', key, 'signals:' .. name, 1), payload)
end

-- The origin of the job that an id names now, whether or not that has ended.
function signals.addressee(id)
  local ids = use('ids')
  local origin = use('names').origin(id, nil, ids.oldest)
  if origin and use('find').is_unfinished(origin) then
    return origin
  end
  local outcome, dead = ids.last_outcome(id), use('dead').find(id)
  return dead and (not outcome or use('dead').has_outcome(dead, outcome)) and dead[2][4] or outcome and '0-0'
end

-- A signal may wait behind a backlog, and must not go to a job that gets the id meanwhile.
function signals.address(signal)
  local stored = use('stored')
  local origin = not (stored.get(signal.origin) or {}).addressee and signals.addressee(signal.addressee)
  if origin then
    stored.keep(signal.origin, 'addressee', origin)
  end
end

-- Gives false if the journal has no room.
function signals.add(origin, name, payload, from)
  local key = journal.key(STREAM, origin)
  if call('HEXISTS', key, 'from:' .. from) == 0 then
    if (journal.bytes(STREAM, origin) or 0) + #payload + #name + 64 > journal.MAX_BYTES then
      return false
    end
    append(origin, name, payload)
    call('HSET', key, 'from:' .. from, '')
  end
  return true
end

-- Whether a journal has only signals, and few enough for one call to copy.
function signals.can_pass_on(origin)
  local fields = call('HMGET', journal.key(STREAM, origin), 'begun', 'bytes')
  return not fields[1] and (tonumber(fields[2]) or 0) <= MAX_PASSED_BYTES
end

-- Gives the signals of a job that is superseded to its successor.
function signals.pass_on(origin, successor)
  local fields = use('tables').to_map(call('HGETALL', journal.key(STREAM, origin)))
  for field, value in pairs(fields) do
    local kind, name = string.match(field, '^(%a+):(.*)$')
    if kind == 'from' then
      call('HSET', journal.key(STREAM, successor), field, '')
    elseif kind == 'signals' then
      for number = 1, value do
        append(successor, name, fields['signal:' .. name .. '\t' .. number])
      end
    end
  end
end

return signals

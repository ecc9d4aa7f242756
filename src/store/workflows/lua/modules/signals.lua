-- Signals on their way to a job. Each is a job too, and id_index.lua lists it under the id that it is for.

local context, entry_id, find, id_index, stored = use('context'), use('entry_id'), use('find'), use('id_index'),
  use('stored')

local signals = {}

-- The origin of the job that an id names now, even if that has succeeded or is dead.
function signals.addressee(id)
  local ids = use('ids')
  local origin = use('names').origin(id, nil, ids.oldest)
  if origin and find.is_unfinished(origin) then
    return origin
  end
  local outcome, dead = ids.last_outcome(id), use('dead').find(id)
  if dead and (not outcome or use('dead').has_outcome(dead, outcome)) then
    return dead[2][4]
  elseif outcome and entry_id.is_reserved(id) then
    return id
  end
  -- Any other ending has freed the id, so the signal is early for the next job.
  return outcome and use('outcome').state_of(outcome) == 'succeeded' and (ids.get(id).last or '0-0')
end

-- A signal may wait behind a backlog, and must not go to a job that gets the id meanwhile.
function signals.admit(signal)
  if not (stored.get(signal.origin) or {}).signal_for then
    stored.keep(signal.origin, 'signal_for', signal.addressee)
    stored.keep(signal.origin, 'addressee', signals.addressee(signal.addressee) or nil)
    id_index.add(signal.addressee, 'signal', signal.origin)
  end
end

-- The first signals on their way to the job with this id and origin, each with its stored state.
function signals.on_their_way(id, origin)
  local found = {}
  for _, name in ipairs({ id, origin ~= id and origin or nil }) do
    for _, from in ipairs(id_index.first(name, 'signal', 200)) do
      local own = stored.get(from)
      if own and (not own.addressee or use('names').origin(name, own.addressee) == origin) then
        found[#found + 1] = { origin = from, stored = own }
      end
    end
  end
  return found
end

-- The time from which signals may have been added for a job without having reached it, if there is one. `time` is
-- that of the entries that have yet to be admitted.
function signals.due_from(id, origin, time)
  for _, signal in ipairs(signals.on_their_way(id, origin)) do
    local own = signal.stored
    local due = own.state == 'scheduled' and redis.call('ZSCORE', context.prefix .. 'in:scheduled', signal.origin)
    time = math.min(time or math.huge, tonumber(due) or entry_id.time(signal.origin))
    -- It came before its job, and would look again only much later.
    if own.state == 'retrying' and not own.addressee then
      stored.keep(signal.origin, 'addressee', origin)
      use('promotion').queue({ find.body(signal.origin) })
    end
  end
  return time
end

return signals

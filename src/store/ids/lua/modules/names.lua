-- Which job a caller means. It names a job by an id or an origin, and may give the `entry` that it got when it
-- added a job with that id.

local context, entry_id, ids = use('context'), use('entry_id'), use('ids')

local names = {}

local function stands_for(origin, since, entry)
  return origin and not entry_id.before(entry, since or origin) and not entry_id.before(origin, entry) and origin
end

-- The origin of the job that may be unfinished. Without an entry, `choose` picks one of an id's jobs.
function names.origin(name, entry, choose)
  if not entry then
    return choose(name) or entry_id.is_valid(name) and name
  elseif redis.call('EXISTS', use('results').PREFIX .. entry) == 1
    or (use('stored').get(entry) or {}).state == 'dead' then
    return entry
  end
  local own = ids.get(name)
  local successor = own.has_successors and use('id_index').first(name, 'successor', 1)[1]
  return stands_for(own.earlier, own.earlier_since, entry) or stands_for(own.job or successor, own.since, entry)
    or entry
end

-- For a job that has ended: its outcome, and the name of its result. It may be another job's with the same
-- id, which the caller can tell from its entry ids.
function names.outcome(name, entry)
  local own_result = entry and redis.call('GET', use('results').PREFIX .. entry)
  if own_result then
    return own_result, entry
  end
  local own = entry and use('stored').get(entry)
  if own and own.state == 'dead' and ids.get(name).last ~= entry then
    local found = redis.call('XRANGE', context.prefix .. 'dead', own.entry, own.entry)[1]
    return found and found[2][6], entry
  end
  return ids.last_outcome(name), name
end

return names

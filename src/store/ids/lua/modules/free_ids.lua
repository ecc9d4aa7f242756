-- What the end of a job means for its id (ids.lua).

local context, entry_id, ids = use('context'), use('entry_id'), use('ids')
local call, before = redis.call, entry_id.before

-- Whatever the ending, the entries that are already in the stream came while the job was unfinished.
-- Comparing entry ids, not times, lets a job that is added in this millisecond run.
local function boundary_after(ttl)
  if ttl == 0 then
    return context.last_before_follow_ups or use('backlog').last_added()
  end
  local boundary = string.format('%d-0', context.now + ttl)
  local later = call('XREVRANGE', context.stream, '+', boundary, 'COUNT', '1')[1]
  return later and later[1] or boundary
end

-- The id's last outcome was kept under its origin if a successor was there, and none is left now.
local function show_last(id, own)
  local start = use('results').PREFIX
  local outcome = own.since and call('GET', start .. own.last)
  if outcome then
    call('SET', start .. id, outcome, 'PXAT', call('PEXPIRETIME', start .. own.last))
  end
  own.since = nil
end

-- Takes a job that ends out of its id's map. Gives the first entry that it stands for, and whether its outcome
-- is the id's. That of a job which has a successor is not, or whoever waits for the later would get it.
local function leave(id, own, job, freed, is_dead)
  local origin = job.origin
  if own.has_successors and use('id_index').remove(id, 'successor', origin) then
    own.has_successors = use('id_index').last(id, 'successor') and true or nil
    -- One that dies before it has taken over is not valid, and replaces nothing.
    if own.job or own.has_successors then
      return nil, false
    elseif is_dead and own.last then
      show_last(id, own)
      return nil, false
    elseif is_dead then
      own.job = origin
    else
      ids.give_to(job)
    end
  end
  if own.earlier == origin then
    local first, is_shown = own.earlier_since, own.job and own.has_max_wait
    own.earlier, own.earlier_since = nil, nil
    if own.job then
      if not is_shown then
        own.since = first or origin
      end
      freed.successors = freed.successors or {}
      table.insert(freed.successors, own.job)
    end
    return first, is_shown
  elseif (own.job or own.last or origin) ~= origin then
    return nil, false
  end
  local first, is_shown = own.since, not own.has_successors or own.has_max_wait
  own.job, own.last, own.first, own.first_at = nil, origin, first, nil
  own.since = not is_shown and (first or origin) or nil
  return first, is_shown
end

-- Frees the ids of jobs that end (finish.lua). Gives `names`, under which their results are stored; `firsts`,
-- a column of the first entries that they stand for; and `successors`, the jobs that have waited for them.
return function(jobs, origins)
  local names = use('columns').having(#origins, jobs.ids, origins)
  local usual_ttl, is_dead = jobs.state == 'succeeded' and use('retention').dedup_ttl or 0, jobs.state == 'dead'
  local freed, boundaries, by_boundary, packers = { names = {}, firsts = {} }, {}, {}, {}
  local usual_ending = jobs.state .. ' 1 ' .. context.now
  local function boundary_for(ttl)
    boundaries[ttl] = boundaries[ttl] or boundary_after(ttl)
    return boundaries[ttl]
  end
  ids.load(names)
  for i, origin in ipairs(origins) do
    local id = jobs.ids[i]
    local own, attempts = id and ids.get(id), jobs.attempts and jobs.attempts[i]
    local ending = attempts and table.concat({ jobs.state, attempts, context.now }, ' ') or usual_ending
    local ttl = jobs.dedup_ttls and jobs.dedup_ttls[i] or usual_ttl
    freed.names[i] = origin
    local boundary
    -- In the usual case, nothing of the map stays but its kind.
    if own and own.job == origin and own.kind and ttl == usual_ttl and not attempts
      and not (own.since or own.earlier or own.has_successors or own.after_batch or own.cancelled_up_to) then
      boundary = boundary_for(ttl)
      local pack = packers[own.kind] or ids.packer('kind', own.kind, 'ended', ending, 'boundary', boundary, 'last')
      pack(id, origin)
      packers[own.kind], freed.names[i] = pack, id
    elseif own then
      local first, is_shown = leave(id, own, jobs.described or { id = id, origin = origin }, freed, is_dead)
      freed.names[i], freed.firsts[i] = is_shown and id or origin, first
      if first then
        jobs.outcomes[i] = use('outcome').with_first(jobs.outcomes[i], first)
        if jobs.short_outcomes and jobs.short_outcomes[i] then
          jobs.short_outcomes[i] = use('outcome').with_first(jobs.short_outcomes[i], first)
        end
      end
      -- The id's last job decides for how long it stays taken.
      if own.last == origin then
        own.ended, own.boundary = ending, boundary_for(ttl)
      elseif not own.boundary or before(own.boundary, boundary_for(0)) then
        own.boundary = boundary_for(0)
      end
      boundary = own.boundary
    end
    if boundary then
      local same = by_boundary[boundary] or {}
      by_boundary[boundary], same[#same + 1] = same, id
    end
  end
  ids.save(names)
  for boundary, some in pairs(by_boundary) do
    use('expiries').add('ids', entry_id.time(boundary), some)
  end
  return freed
end

-- Those who wait for a job's end, other than its own reply_to.
--
-- A member of the sorted set `waiters` has four lines: the job's id; its origin in sortable form, or nothing
-- if no job has the id yet; a ticket, by which a client tells its waits apart; and the name of a reply stream.
-- A job tells the waiters of all the entries that it stands for, so none has to move when a job is replaced.
-- A batch waits with the ticket 'batch' and its own name.

local context, entry_id = use('context'), use('entry_id')
local call, KEY, NOTES = redis.call, context.prefix .. 'waiters', context.prefix .. 'notes'

local waiters = { KEY = KEY }

-- A client repeats its wait well within this.
local UNKNOWN_TTL = 60000
-- How many this call may still tell.
local budget = 2000

function waiters.add(id, origin, ticket, name)
  local member = table.concat({ id, origin and entry_id.sortable(origin) or '', ticket, name }, '\n')
  call('ZADD', KEY, 0, member)
  context.exists.waiters = true
  if not origin then
    use('timers').set('waiter:' .. member, context.now + UNKNOWN_TTL)
  end
end

-- Its id, origin, ticket and name.
function waiters.parse(member)
  return string.match(member, '^(.-)\n(.-)\n(.-)\n(.*)$')
end

function waiters.remove(member)
  local id, origin, ticket, name = waiters.parse(member)
  if ticket == 'batch' then
    use('isolate').try(use('batches').leave, name, origin .. ' ' .. id)
  end
  call('ZREM', KEY, member)
end

local function reply(ticket, name, id, outcome, ttl)
  if ticket == '' then
    use('replies').send(name, id, outcome, ttl)
  elseif ticket ~= 'batch' then
    use('replies').send(name, id, outcome, ttl, 'ticket', ticket)
  end
end

-- Tells the members from `from` up to `to`, and leaves a timer for those that it has no time for.
local function tell(from, to, id, outcome, ttl)
  local members = call('ZRANGE', KEY, '[' .. from, '(' .. to, 'BYLEX', 'LIMIT', 0, budget + 1)
  for _, member in ipairs(members) do
    if budget == 0 or context.bytes > 4 * context.max_bytes then
      call('HSET', NOTES, 'tell:' .. to, cmsgpack.pack(from, id, outcome, ttl))
      return use('timers').bring_forward('tell:' .. to, context.now)
    end
    local _, _, ticket, name = waiters.parse(member)
    reply(ticket, name, id, outcome, ttl)
    waiters.remove(member)
    budget, context.bytes = budget - 1, context.bytes + #outcome
  end
end

function waiters.tell_rest(to)
  local packed = call('HGET', NOTES, 'tell:' .. to)
  if packed then
    local from, id, outcome, ttl = cmsgpack.unpack(packed)
    call('HDEL', NOTES, 'tell:' .. to)
    tell(from, to, id, outcome, ttl)
  end
end

-- For a job with the entries from `first` to `last`.
function waiters.tell_range(id, first, last, outcome, ttl)
  tell(id .. '\n' .. entry_id.sortable(first), id .. '\n' .. entry_id.sortable(last) .. '\v', id, outcome, ttl)
end

-- For jobs that end (finish.lua). `firsts` is a column of the first entries that they stand for.
function waiters.tell_all(jobs, ids, origins, firsts)
  for i, id in ipairs(ids) do
    local origin, outcome = origins[i], jobs.outcomes[i]
    tell(origin .. '\n', origin .. '\v', id, outcome, jobs.ttl)
    if id ~= origin then
      waiters.tell_range(id, firsts[i] or origin, origin, outcome, jobs.ttl)
      tell(id .. '\n\n', id .. '\n\v', id, outcome, jobs.ttl)
    end
  end
end

-- For a job that ends with no outcome of its own. Whoever waits for it gets `outcome`, or else that of the
-- unfinished job which stands for the entry `target`. Its batch stays open until then.
function waiters.pass_on(job, target, outcome, keeps_batch_open)
  local function pass(ticket, name)
    if outcome then
      reply(ticket, name, job.id, outcome, use('retention').result_ttl)
    else
      waiters.add(job.id, target, ticket, name)
    end
  end
  if job.reply_to then
    pass('', job.reply_to)
  end
  if keeps_batch_open and job.batch and not outcome then
    use('batches').join(job.batch, entry_id.sortable(target) .. ' ' .. job.id)
    pass('batch', job.batch)
  end
  if context.has_key('waiters') then
    local from, to = '[' .. job.origin .. '\n', '(' .. job.origin .. '\v'
    for _, member in ipairs(call('ZRANGE', KEY, from, to, 'BYLEX', 'LIMIT', 0, 1000)) do
      pass(select(3, waiters.parse(member)))
      call('ZREM', KEY, member)
    end
  end
end

-- Forgets some of those whose jobs were deleted from outside. Gives whether it found any.
function waiters.sweep()
  -- A timer that is due may be about to tell some.
  local size, has_found = call('ZCARD', KEY), false
  if size == 0 or call('ZCOUNT', use('timers').KEY, '-inf', context.now) > 0 then
    return false
  end
  local start = context.now_us % size
  for _, member in ipairs(call('ZRANGE', KEY, start, start + 9)) do
    local id, origin = waiters.parse(member)
    local is_awaited = origin == '' or use('ids').is_unfinished(use('ids').get(id))
      or use('find').is_unfinished(entry_id.unsorted(origin))
    if not is_awaited then
      waiters.remove(member)
      has_found = true
    end
  end
  return has_found
end

return waiters

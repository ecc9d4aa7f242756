-- Adds jobs. Redis refuses the whole call when it is out of memory.
--
-- Inputs  token, which makes a repeat of this call harmless; waiter, a reply stream to tell;
--         size, the number of jobs; has_ids; max_backlog;
--         names, if all jobs have just these fields; starts, the {number, delay, run_at} of those to schedule
-- Args    for each job, its number of values and then its names and values; with `names`, only its values
-- Reply   a line for each job, with its entry id, its own id and the word 'duplicate' as far as they apply, and
--         tabs between. If a job's id is in conflict, neither it nor any after it is added, and the last line
--         is a tab and the reason. Or the backlog, if it has no room; or BEHIND.

local context = use('context')
local call, input, STREAM = redis.call, context.input, context.stream

local receipt = context.prefix .. 'sent:' .. input.token
local earlier = call('GET', receipt)
if earlier then
  -- WAIT covers only the writes of its own connection, and this may be a new one.
  call('PEXPIRE', receipt, input.token_ttl)
  return earlier
end
if input.max_backlog then
  local backlog = call('XLEN', STREAM) + call('HLEN', context.prefix .. 'bodies')
  if backlog + input.size > input.max_backlog then
    return backlog
  end
end
if input.has_ids and not use('admission').catch_up('+') then
  return use('admission').BEHIND
end

local lines = {}

local function add_plain(first, second)
  for i = 1, input.size do
    lines[i] = second and call('XADD', STREAM, '*', first, ARGV[2 * i], second, ARGV[2 * i + 1])
      or call('XADD', STREAM, '*', first, ARGV[i + 1])
  end
end

-- Takes the entries from the first conflict on out again. No other client has seen them.
local function refuse_conflicts(jobs, named)
  local refused, reason = use('claims').first_conflict(named)
  local entries = {}
  while refused and entries[1] ~= refused.entry do
    table.insert(entries, 1, table.remove(jobs).entry)
  end
  if refused then
    use('stream').remove(entries)
    lines[#jobs + 1] = '\t' .. reason
  end
end

local function answer(job)
  local origin = job.origin
  if job.is_duplicate then
    origin = job.original or job.ended_original or origin
  elseif job.replaces and not use('entry').field(job, 'ackline.max_wait') then
    -- Whoever polls the result from now on must not get an earlier job's.
    call('DEL', use('results').PREFIX .. job.id)
  elseif not input.has_ids then
    use('timers').watch_expiry(job)
  end
  if input.waiter and job.is_duplicate and not job.original then
    use('replies').send(input.waiter, job.id, job.outcome, nil, 'ticket', origin)
  elseif input.waiter then
    use('waiters').add(job.id, origin, origin, input.waiter)
  end
  return job.id == job.origin and origin or origin .. '\t' .. job.id .. (job.is_duplicate and '\tduplicate' or '')
end

local function add_any()
  local jobs, named, at, describe = {}, {}, 2, use('entry').describe
  for i = 1, input.size do
    local fields = { unpack(ARGV, at + 1, at + ARGV[at]) }
    local job = describe(call('XADD', STREAM, '*', unpack(fields)), fields)
    jobs[i], named[#named + 1], at = job, job.id ~= job.origin and job or nil, at + #fields + 1
    if job.priority then
      use('order').start_sorting()
    end
  end
  if named[1] then
    refuse_conflicts(jobs, named)
    use('admission').admit(jobs)
  end
  for i, job in ipairs(jobs) do
    lines[i] = answer(job)
  end
  for _, start in ipairs(input.starts or {}) do
    if jobs[start[1]] and not jobs[start[1]].is_duplicate then
      use('scheduling')(jobs[start[1]].origin, start[2], start[3])
    end
  end
end

if input.names then
  add_plain(unpack(input.names))
else
  add_any()
end
local reply = table.concat(lines, '\n')
call('SET', receipt, reply, 'PX', input.token_ttl)
return reply

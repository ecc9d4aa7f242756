-- Adds jobs. Redis refuses the whole call when it is out of memory.
--
-- Inputs  token, which makes a repeat of this call harmless; waiter, a reply stream to tell;
--         size, the number of jobs; max_backlog; names, if all jobs have just these fields and no id
-- Args    for each job, its number of values and then its names and values; with `names`, only its values
-- Reply   a line for each job: its id, after a tab if it is a duplicate. Or the backlog, if it has
--         no room.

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
  local backlog = call('XLEN', STREAM) + call('HLEN', context.prefix .. 'parked')
  if backlog + input.size > input.max_backlog then
    return backlog
  end
end

local lines = {}

local function add_plain(first, second)
  for i = 1, input.size do
    lines[i] = second and call('XADD', STREAM, '*', first, ARGV[2 * i], second, ARGV[2 * i + 1])
      or call('XADD', STREAM, '*', first, ARGV[i + 1])
  end
end

local function add_any()
  local jobs, named, duplicates, at, describe = {}, {}, {}, 2, use('entry').describe
  for i = 1, input.size do
    local fields = { unpack(ARGV, at + 1, at + ARGV[at]) }
    local job = describe(call('XADD', STREAM, '*', unpack(fields)), fields)
    jobs[i], named[#named + 1], at = job, job.id ~= job.origin and job or nil, at + #fields + 1
  end
  if named[1] then
    use('ids').claim(named)
  end
  for i, job in ipairs(jobs) do
    if job.duplicate_of then
      duplicates[#duplicates + 1] = job.entry
      if job.reply_to then
        use('ids').answer_duplicate(job.id, job.duplicate_of, job.reply_to)
      end
    elseif job.replaces then
      -- Whoever waits for the id from now on must not get an earlier job's outcome.
      use('replacing').announce(job)
    elseif job.expires_in then
      use('timers').watch_expiry(job.origin)
    end
    if input.waiter then
      use('ids').answer_duplicate(job.id, job.duplicate_of or 'unfinished', input.waiter)
    end
    lines[i] = job.duplicate_of and '\t' .. job.id or job.id
  end
  if duplicates[1] then
    use('stream').remove(duplicates)
    context.count('duplicates', #duplicates)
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

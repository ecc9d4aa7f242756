-- Adds jobs. Redis refuses the whole call when it is out of memory.
--
-- Inputs  token, which makes a repeat of this call harmless; waiter, a reply stream to tell;
--         size, the number of jobs; max_backlog; names, if all jobs have just these fields and no id
-- Args    for each job, its number of values and then its names and values; with `names`, only its values
-- Reply   a line for each job: its id, after a tab if it is a duplicate. Or the backlog, if it has
--         no room.

local receipt = key('sent:' .. input.token)
local earlier = call('GET', receipt)
if earlier then
  -- WAIT covers only the writes of its own connection, and this may be a new one.
  call('PEXPIRE', receipt, input.token_ttl)
  return earlier
end
if input.max_backlog then
  local backlog = call('XLEN', STREAM) + call('HLEN', key('parked'))
  if backlog + input.size > input.max_backlog then
    return backlog
  end
end

local lines, at = {}, 2
if input.names then
  local first, second = input.names[1], input.names[2]
  for i = 1, input.size do
    lines[i] = second and call('XADD', STREAM, '*', first, ARGV[2 * i], second, ARGV[2 * i + 1])
      or call('XADD', STREAM, '*', first, ARGV[i + 1])
  end
end
while at <= #ARGV and not input.names do
  local last = at + ARGV[at]
  local fields = { unpack(ARGV, at + 1, last) }
  local job = describe(call('XADD', STREAM, '*', unpack(fields)), fields)
  local added, original = true, 'unfinished'
  if job.named then
    added, original = claim_id(job)
  end
  if not added then
    remove(job.entry)
    count('duplicates')
    if job.reply_to then
      answer_duplicate(job.id, original, job.reply_to)
    end
  end
  if input.waiter then
    answer_duplicate(job.id, added and 'unfinished' or original, input.waiter)
  end
  append(lines, added and job.id or '\t' .. job.id)
  at = last + 1
end

lines = table.concat(lines, '\n')
call('SET', receipt, lines, 'PX', input.token_ttl)
flush()
return lines

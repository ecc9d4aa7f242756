-- Adds jobs. Redis refuses the whole call when it is out of memory.
--
-- Inputs  token, which makes a repeat of this call harmless; waiter, a reply stream to tell;
--         size, the number of jobs; max_backlog
-- Args    for each job, its number of values and then its names and values
-- Reply   a line for each job: 'added' or 'duplicate', a space, and its id. Or the backlog, if it has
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
while at <= #ARGV do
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
  append(lines, (added and 'added ' or 'duplicate ') .. job.id)
  at = last + 1
end

lines = table.concat(lines, '\n')
call('SET', receipt, lines, 'PX', input.token_ttl)
flush()
return lines

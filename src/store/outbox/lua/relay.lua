-- Adds a job for each row of an outbox that has no receipt yet, and forgets the receipts of rows that are done with.
--
-- The hash `receipts` has them. The stream `receipts:forgotten` has those of the last seconds, and its last entry is
-- the version. A relay learns that before it reads its rows. So any of those rows that is a job already has a receipt
-- either in the hash, or in the stream after that entry. If the entry is gone, the relay has to read its rows again.
--
-- Inputs  version; receipts; forget; faults, the {number, reason} of each job that is dead at once; has_priorities
-- Args    for each receipt, its job's number of values and then its names and values
-- Reply   {version, how many were new or nil if the version was too old, the {id, reason} of the dead}

local context = use('context')
local call, input, KEY = redis.call, context.input, context.prefix .. 'receipts'
local FORGOTTEN, REMEMBERED = KEY .. ':forgotten', 5000

local function forget(receipts)
  local version = call('XADD', FORGOTTEN, 'MINID', context.now - REMEMBERED, '*', 'receipts', cmsgpack.pack(receipts))
  call('PEXPIRE', FORGOTTEN, 12 * REMEMBERED)
  if receipts[1] then
    call('HDEL', KEY, unpack(receipts))
  end
  return version
end

-- So that WAIT has a write to wait for, and so that a user who may not write receipts adds no job.
call('HSET', KEY, '', '')
call('HDEL', KEY, '')

local since = input.version and call('XRANGE', FORGOTTEN, input.version, input.version)[1]
  and call('XRANGE', FORGOTTEN, '(' .. input.version, '+')
if not since then
  return { forget({}), false, {} }
end
local version, was_forgotten = since[1] and since[#since][1] or input.version, {}
for _, entry in ipairs(input.receipts[1] and since or {}) do
  for _, receipt in ipairs(cmsgpack.unpack(entry[2][2])) do
    was_forgotten[receipt] = true
  end
end
local known = input.receipts[1] and call('HMGET', KEY, unpack(input.receipts))
if input.forget[1] then
  version = forget(input.forget)
end

local entries, written, at = {}, {}, 2
for i, receipt in ipairs(input.receipts) do
  local last = at + ARGV[at]
  if not (known[i] or was_forgotten[receipt]) then
    entries[i] = call('XADD', context.stream, '*', unpack(ARGV, at + 1, last))
    written[#written + 1] = receipt
    written[#written + 1] = entries[i]
  end
  at = last + 1
end
if written[1] then
  call('HSET', KEY, unpack(written))
end
if input.has_priorities then
  use('order').start_sorting()
end

local dead = {}
for _, fault in ipairs(input.faults) do
  local job = entries[fault[1]] and use('entry').read(entries[fault[1]])
  if job then
    use('isolate').try(use('endings').finish, job, { state = 'dead', reason = fault[2] })
    dead[#dead + 1] = { job.id, fault[2] }
  end
end
return { version, #written / 2, dead }

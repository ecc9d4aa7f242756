-- What is kept of a finished job beside its outcome: its setbacks, its log and, with keep_payloads, its
-- fields. A dead job is not here, since it keeps all that in its own place.
--
--   archive:ID   MessagePack of the log and the fields. It belongs to the result that expires with it.
--   archive      sorted set of "SIZE\nID" by expiry. The field `archived` of `state` sums the sizes.

local context = use('context')
local call, INDEX, STATE = redis.call, context.prefix .. 'archive', context.prefix .. 'state'

local archive = { PREFIX = INDEX .. ':' }

-- What Redis needs for a key and its place in the index.
local OVERHEAD = 200
-- How many one call forgets.
local MAX_TRIMMED = 1000

-- Forgets what has expired, and then what is next to expire until `most` bytes are left. Gives true if
-- there is more to do.
function archive.trim(most)
  local bytes = tonumber(call('HGET', STATE, 'archived')) or 0
  for _ = 1, MAX_TRIMMED do
    local first = call('ZRANGE', INDEX, 0, 0, 'WITHSCORES')
    local expiry = tonumber(first[2])
    if not expiry or expiry >= context.now and bytes <= most then
      call('HSET', STATE, 'archived', expiry and bytes or 0)
      return false
    end
    local size, id = string.match(first[1], '^(%d+)\n(.*)$')
    -- A later job with the same id may own the key by now.
    if call('PEXPIRETIME', archive.PREFIX .. id) == expiry then
      call('DEL', archive.PREFIX .. id)
    end
    call('ZREM', INDEX, first[1])
    bytes = bytes - size
  end
  call('HSET', STATE, 'archived', bytes)
  return true
end

-- Gives the bytes that it has added.
local function store(id, expiry, log, fields, most)
  local packed = cmsgpack.pack(log or '', fields)
  if #packed + OVERHEAD > most then
    packed = cmsgpack.pack(log or '', { unpack(fields, 1, 4) })
  end
  local size = #packed + OVERHEAD
  if size > most then
    return 0
  end
  call('SET', archive.PREFIX .. id, packed, 'PXAT', expiry)
  return size * call('ZADD', INDEX, expiry, size .. '\n' .. id)
end

-- Takes in jobs that end (finish.lua). Without an expiry they have no result, and only lose their logs.
function archive.add(jobs, ids, origins, expiry)
  local keep, logs, added = use('retention'), {}, 0
  if context.has_key('logs') then
    logs = call('HMGET', use('logs').KEY, unpack(origins))
    call('HDEL', use('logs').KEY, unpack(origins))
  end
  local most = not context.input.memory_full and keep.max_history or 0
  for i = 1, expiry and most > 0 and #ids or 0 do
    local record = jobs.records and jobs.records[i]
    local job = keep.keep_payloads and (jobs.described or use('entry').read(jobs.entries[i]))
    if job or logs[i] or record and string.find(record, '"history":', 1, true) then
      local fields = { '_origin', origins[i], '_record', record or use('record').EMPTY }
      fields = job and use('entry').with_given_fields(fields, job) or fields
      added = added + store(ids[i], expiry, logs[i], fields, most)
    end
  end
  if added > 0 and call('HINCRBY', STATE, 'archived', added) > most then
    archive.trim(most)
  end
end

-- The log and the fields of the job whose result has this id, if they are kept.
function archive.read(id)
  local expiry = call('PEXPIRETIME', archive.PREFIX .. id)
  if expiry > 0 and expiry == call('PEXPIRETIME', use('results').PREFIX .. id) then
    return cmsgpack.unpack(call('GET', archive.PREFIX .. id))
  end
end

return archive

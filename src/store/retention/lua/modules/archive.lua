-- What is kept of a finished job beside its outcome: its setbacks, its log and, with keep_payloads, its
-- fields. A dead job is not here, since it keeps all that in its own place.
--
--   archive:ID   MessagePack of the log and the fields. It belongs to the result that expires with it, and
--                weighs its bytes in expiries.lua.

local context, expiries = use('context'), use('expiries')
local call = redis.call

local archive = { PREFIX = context.prefix .. 'archive:' }

-- What Redis needs for a key and its place in the index.
local OVERHEAD = 200

-- Deletes the journal of a finished workflow, if it is kept (retiring.lua).
function archive.delete_journal(origin)
  if call('PEXPIRETIME', context.prefix .. 'journal:' .. origin) > 0 then
    call('DEL', context.prefix .. 'journal:' .. origin, context.prefix .. 'children:' .. origin)
  end
end

local function delete(names, expiry)
  for _, name in ipairs(names) do
    if expiry >= context.now and expiries.is_same(archive.PREFIX .. name, expiry) then
      call('DEL', archive.PREFIX .. name)
    end
    archive.delete_journal(name)
  end
end

-- Deletes so many bytes of what is next to expire. Gives true if there is more to do, and the bytes.
function archive.trim(bytes)
  return expiries.trim('history', context.now, bytes, delete)
end

-- Lists what is kept under these names, and makes room for it.
function archive.weigh(expiry, names, bytes, most)
  local total = expiries.add('history', expiry, names, bytes)
  if total > most then
    archive.trim(total - most)
  end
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
  return size
end

-- Takes in jobs that end (finish.lua). Without an expiry they have no result, and only lose their logs.
function archive.add(jobs, names, origins, expiry)
  local keep, logs = use('retention'), {}
  if context.has_key('notes') then
    logs = call('HMGET', use('logs').KEY, unpack(origins))
    call('HDEL', use('logs').KEY, unpack(origins))
  end
  local most = not context.input.memory_full and keep.max_history or 0
  if not expiry or most == 0 then
    return
  end
  local stored, bytes = {}, 0
  for i, name in ipairs(names) do
    local record = jobs.records and jobs.records[i]
    local job = keep.keep_payloads and (jobs.described or use('entry').read(jobs.entries[i]))
    local log = logs[i] or jobs.logs and jobs.logs[i] and jobs.logs[i][2][1]
    if job or log or record then
      local fields = { '_origin', origins[i], '_record', record or use('record').EMPTY }
      fields = job and use('entry').with_given_fields(fields, job) or fields
      stored[#stored + 1], bytes = name, bytes + store(name, expiry, log, fields, most)
    end
    -- What is listed together is deleted together.
    if bytes > most / 64 or i == #names and stored[1] then
      archive.weigh(expiry, stored, bytes, most)
      stored, bytes = {}, 0
    end
  end
end

-- The log and the fields of the job whose result has this id, if they are kept.
function archive.read(id)
  local expiry = call('PEXPIRETIME', archive.PREFIX .. id)
  if expiry > 0 and expiry == call('PEXPIRETIME', context.prefix .. 'result:' .. id) then
    return cmsgpack.unpack(call('GET', archive.PREFIX .. id))
  end
end

return archive

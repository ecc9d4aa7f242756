-- Where an unfinished job is. It is known by its origin, and is in one of two places:
--   the stream    under its origin, or under the entry that the hash `moved` gives
--   `parked`      a hash of its fields. Either the sorted set `scheduled` holds when it is due, or it
--                 is held behind its key or its batch. `retrying` repeats the scheduled jobs that have run.

local NO_RECORD = '{"attempts":0}'

local on_vacate = {}

-- Takes a job out of its place. The caller has already recorded where it went.
local function vacate(job)
  if job.entry then
    remove(job.entry)
    if job.record then
      call('HDEL', key('moved'), job.origin)
    end
  else
    call('HDEL', key('parked'), job.origin)
    job.slotless = call('ZREM', key('scheduled'), job.origin) == 1
    call('ZREM', key('retrying'), job.origin)
  end
  for _, hook in ipairs(on_vacate) do
    hook(job)
  end
end

local function with_record(job, record)
  return with_given_fields({ '_origin', job.origin, '_record', record }, job)
end

-- Loops that move jobs in or out of `parked` stop once they have moved this much.
local MAX_BYTES = 16000000
local bytes_moved = 0

local function set_aside(job, record)
  local packed = cmsgpack.pack(with_record(job, record or job.record or NO_RECORD))
  bytes_moved = bytes_moved + #packed
  call('HSET', key('parked'), job.origin, packed)
  vacate(job)
end

local function schedule(job, due, record)
  call('ZADD', key('scheduled'), due, job.origin)
  if string.find(record, '"history":', 1, true) then
    call('ZADD', key('retrying'), due, job.origin)
  end
  set_aside(job, record)
end

local function add_again(origin, fields)
  local entry = call('XADD', STREAM, '*', unpack(fields))
  call('HSET', key('moved'), origin, entry)
  return entry
end

local function read_parked(origin)
  local packed = call('HGET', key('parked'), origin)
  bytes_moved = bytes_moved + (packed and #packed or 0)
  return packed and describe(nil, cmsgpack.unpack(packed))
end

local function locate(origin)
  return read_parked(origin) or read_entry(call('HGET', key('moved'), origin) or origin)
end

-- The unfinished job with this id, if a worker or the client has seen it.
local function find(id)
  local origin = call('HGET', key('ids'), id)
  if not origin and is_entry_id(id) then
    origin = id
  end
  return origin and locate(origin)
end

-- The newest entry in the stream.
local function tail()
  local newest = call('XREVRANGE', STREAM, '+', '-', 'COUNT', 1)[1]
  return newest and newest[1] or '0-0'
end

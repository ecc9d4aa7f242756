-- Where an unfinished job is. It is known by its origin, and is in one of two places:
--   the stream    under its origin, or under the entry that the hash `moved` gives
--   `parked`      a hash of its fields. Either the sorted set `scheduled` holds when it is due, or it
--                 is suspended, or held behind its key or its batch.
--                 `retrying` repeats the scheduled jobs that have run.

local context, entry = use('context'), use('entry')
local call, PREFIX = redis.call, context.prefix

local place = {}

-- The fields with which a job is parked, or added to the stream again.
function place.with_record(job, record)
  -- A table that is made at its full size is much faster, but only so many values can be unpacked.
  if #job.fields <= 200 then
    return { '_origin', job.origin, '_record', record, unpack(job.fields, entry.first_given(job)) }
  end
  return entry.with_given_fields({ '_origin', job.origin, '_record', record }, job)
end

-- Takes jobs out of the stream, given in their order. The caller has recorded where they went.
function place.remove(jobs)
  local entries, moved = {}, {}
  for i, job in ipairs(jobs) do
    entries[i] = job.entry
    if job.entry ~= job.origin then
      moved[#moved + 1] = job.origin
    end
  end
  use('stream').remove(entries)
  if moved[1] then
    call('HDEL', PREFIX .. 'moved', unpack(moved))
  end
end

-- Moves jobs from the stream to `parked`, each with its `record`.
function place.park(jobs)
  local values, EMPTY = {}, use('record').EMPTY
  for i, job in ipairs(jobs) do
    values[2 * i - 1] = job.origin
    values[2 * i] = cmsgpack.pack(place.with_record(job, job.new_record or job.record or EMPTY))
  end
  call('HSET', PREFIX .. 'parked', unpack(values))
  place.remove(jobs)
end

function place.unpark(origins)
  call('HDEL', PREFIX .. 'parked', unpack(origins))
  call('ZREM', PREFIX .. 'scheduled', unpack(origins))
  call('ZREM', PREFIX .. 'retrying', unpack(origins))
end

-- Adds a job at the back of the stream.
function place.add_again(job, fields)
  call('HSET', PREFIX .. 'moved', job.origin, call('XADD', context.stream, '*', unpack(fields or job.fields)))
  if job.expires_in then
    use('timers').watch_expiry(job.origin)
  end
end

function place.read_parked(origin)
  local packed = call('HGET', PREFIX .. 'parked', origin)
  context.bytes = context.bytes + (packed and #packed or 0)
  return packed and entry.describe(nil, cmsgpack.unpack(packed))
end

-- The entry that the job has, if it is in the stream.
function place.entry_of(origin)
  return call('HGET', PREFIX .. 'moved', origin) or origin
end

function place.locate(origin)
  return place.read_parked(origin) or entry.read(place.entry_of(origin))
end

-- Whether a job is in the stream. It is copied only if no worker has read it yet.
function place.is_in_stream(origin)
  local id = place.entry_of(origin)
  return (use('group').row(id) or call('XRANGE', context.stream, id, id)[1]) ~= nil
end

function place.is_unfinished(origin)
  return call('HEXISTS', PREFIX .. 'parked', origin) == 1 or place.is_in_stream(origin)
end

-- The unfinished job with this id, if a worker or the client has seen it.
function place.find(id)
  local origin = call('HGET', PREFIX .. 'ids', id) or use('entry_id').is_valid(id) and id
  return origin and place.locate(origin)
end

return place

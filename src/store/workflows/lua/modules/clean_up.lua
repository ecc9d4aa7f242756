-- A cancelled workflow that has code to clean up with is queued once more, and ends as cancelled after that.
-- So is a job with the field ackline.final_run.

local context, journal, stored = use('context'), use('journal'), use('stored')
local call = redis.call

local clean_up = {}

-- Cancels a portion of its children, and leaves a timer for the rest. Those of the clean-up itself are spared.
function clean_up.stop_children(origin)
  local key = journal.key(context.stream, origin)
  if journal.bytes(context.stream, origin) and call('HEXISTS', key, 'clean_up:') == 0 then
    local cursor = use('children').call_off_all(origin, call('HGET', key, 'cursor') or '0')
    call('HSET', key, 'cursor', cursor)
    if cursor ~= '0' then
      use('timers').bring_forward('stop:' .. origin, context.now)
    end
  end
end

-- With that field, a worker would only report the cancel, and not run the workflow's clean-up.
local function drop_final_run(job)
  for i = use('entry').first_given(job), #job.fields, 2 do
    if string.lower(job.fields[i]) == 'ackline.final_run' then
      job.fields[i + 1] = ''
    end
  end
end

-- For a job that is cancelled, and that no handler is running. Gives false if it has nothing to clean up.
-- `cause` is 'cancel' or 'clear' if someone has asked for that.
function clean_up.begin(job, cause)
  local wanted = cause and use('entry').field(job, 'ackline.final_run')
  local has_final_run = wanted and (wanted == 'clear' or cause == 'cancel')
  if has_final_run then
    stored.load({ job }, context.stream)
  end
  local own = has_final_run and job.stored or stored.get(job.origin)
  local has_code = own and own.has_journal
    and call('HEXISTS', journal.key(context.stream, job.origin), 'on_cancel') == 1
  if not own or own.is_cancelled or not (has_final_run or has_code) then
    return false
  end
  if has_code then
    drop_final_run(job)
  end
  local record = use('record').read(job.new_record or job.record)
  job.new_record = use('record').anew(record, record.replayed_at, true)
  job.stored, own.is_cancelled = own, true
  call('HDEL', context.prefix .. 'requests', job.origin)
  call('ZREM', use('timers').KEY, 'expire:' .. job.origin, 'deadline:' .. job.origin)
  if job.key and context.has_key('lines') and own.state == 'held' then
    use('key_limit').release({ job.key }, { job.origin }, { true })
  end
  use('transition')({ job }, 'queued')
  clean_up.stop_children(job.origin)
  return true
end

return clean_up

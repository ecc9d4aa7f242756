-- Takes in a message from another queue (modules/messages.lua). It does no harm to repeat that.
--
-- Inputs  token and token_ttl, for a receipt; refused_by, the queue that cannot take the job in this message;
--         is_over_limit, if Redis has refused the call
-- Args    the message
-- Reply   {1 if it has to be sent again to be done, what its sender has to know or nil}

local context = use('context')
local call, input, message = redis.call, context.input, cmsgpack.unpack(ARGV[2])

local function add_once(jobs)
  local key = context.prefix .. 'sent:' .. input.token
  local receipt = call('GET', key)
  if not receipt then
    local origins = use('messages').add_jobs(context.stream, jobs)
    receipt = cmsgpack.pack(message.parent, message.slots, origins)
    call('SET', key, receipt, 'PX', input.token_ttl)
  end
  return receipt
end

-- A dead child that will not be retried has no place to keep.
local function unblock_key(origin)
  local entry = use('dead').find(origin)
  local job = entry and use('dead').revive(entry)
  if job and job.key then
    use('key_limit').release({ job.key }, { origin })
  end
end

-- Each of the next two gives true if it had to stop early.
local function cancel()
  local last = '0-0'
  for _, origin in ipairs(message.origins) do
    last = use('entry_id').before(last, origin) and origin or last
  end
  if not use('admission').catch_up(last) then
    return true
  end
  use('children').keep_dead(context.stream, message.origins)
  context.bytes = 0
  for _, origin in ipairs(message.origins) do
    if context.bytes > context.max_bytes then
      return true
    end
    local job = not use('requests').is_cancelled(origin) and use('find').unfinished(origin)
    if job then
      use('requests').end_or_ask(job, { state = 'cancelled', reason = 'its workflow no longer needs it' }, 'cancel')
    elseif context.has_key('lines') then
      unblock_key(origin)
    end
  end
end

local function retry()
  for _, origin in ipairs(message.origins) do
    local entry = use('dead').find(origin)
    if context.bytes > context.max_bytes then
      return true
    elseif entry then
      local job = use('dead').revive(entry)
      job.stored.is_called_off, context.bytes = nil, context.bytes + use('tables').total_length(entry[2])
      use('revival').retry(entry, job)
    end
  end
end

if input.is_over_limit and not use('headroom').admits_jobs() then
  return { err = 'OOM the queue has no room for jobs' }
elseif message.kind == 'job' or message.kind == 'notice' then
  -- With that field it is not valid, and so is kept as a dead job.
  add_once({ input.refused_by and { '_queue', input.refused_by, unpack(message.fields) } or message.fields })
elseif message.kind == 'children' then
  return { 0, add_once(message.jobs) }
elseif message.kind == 'cancels' then
  return { cancel() and 1 or 0, false }
elseif message.kind == 'retries' then
  return { retry() and 1 or 0, false }
elseif message.kind == 'report' then
  use('reports').apply(context.stream, message)
elseif message.kind == 'inquiry' then
  use('child_checks').answer(message)
else
  use('child_checks').forget(context.stream, message)
end
return { 0, false }

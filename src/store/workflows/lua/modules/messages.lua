-- What one queue sends to another: jobs, a workflow's children, reports and questions about them, and their
-- cancellation.
--
-- Where this script cannot reach the other queue, a message waits in the stream `outgoing` until a relay
-- carries it over (receive.lua).

local context = use('context')
local call = redis.call

-- `cancels` has the entries of those that this call has posted.
local messages = { KEY = context.prefix .. 'outgoing', cancels = {} }

function messages.can_reach(stream)
  return not context.is_sharded or stream == context.stream
end

-- Calls `step` with the queue's stream, and gives whether Redis allowed that, and its result.
function messages.try_directly(queue, step, ...)
  local stream = use('stream').of(queue)
  if not messages.can_reach(stream) then
    return false
  end
  return use('isolate').try(step, stream, ...)
end

-- Adds jobs to a stream, and gives their entry ids. Redis refuses the first or none.
function messages.add_jobs(stream, jobs)
  local kind, origins = call('TYPE', stream).ok, {}
  if kind ~= 'stream' and kind ~= 'none' then
    error({ err = 'the key ' .. stream .. ' holds a ' .. kind })
  end
  for i, fields in ipairs(jobs) do
    origins[i] = call('XADD', stream, '*', unpack(fields))
    use('order').note_added(stream, fields)
  end
  return origins
end

-- Gives the message's entry.
function messages.post(queue, message)
  local entry = call('XADD', messages.KEY, '*', 'to', queue, 'kind', message.kind, 'message', cmsgpack.pack(message))
  messages.cancels[#messages.cancels + 1] = message.kind == 'cancels' and entry or nil
  if not context.has_posted then
    context.has_posted = true
    -- For when this process has no relay of its own.
    use('timers').bring_forward('relay:', context.now)
  end
  return entry
end

return messages

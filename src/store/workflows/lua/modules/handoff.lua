-- Adding a job to any queue, in the script that ends another.

local context = use('context')
local call = redis.call

local handoff = {}

-- With `via_outbox`, a job for another queue waits in this one's outbox, and the outbox relay carries it
-- over. Gives the stream that has the job, its entry id and its fields there.
function handoff.add(queue, fields, via_outbox)
  local stream = use('stream').of(queue)
  if via_outbox and stream ~= context.stream then
    stream, fields = context.prefix .. 'outbox', { '_queue', queue, unpack(fields) }
  end
  local kind = call('TYPE', stream).ok
  if kind ~= 'stream' and kind ~= 'none' then
    error({ err = 'the key ' .. stream .. ' holds a ' .. kind })
  end
  return stream, call('XADD', stream, '*', unpack(fields)), fields
end

return handoff

-- The queue's stream as a whole.

local context = use('context')
local call, STREAM, GROUP = redis.call, context.stream, context.group

local stream = {}

function stream.queue()
  return string.match(STREAM, '{(.*)}')
end

-- The stream of another queue.
function stream.of(queue)
  return string.match(STREAM, '^[^{]*') .. '{' .. queue .. '}'
end

-- Every entry that has been read is pending, unless the queue sorts (order.lua). So if these are the first of
-- the stream, one cut takes just these, for a fraction of the cost of XDEL.
local function cut(entries)
  local last = entries[#entries]
  local time, sequence = string.match(last, '^(%d+%-)(%d%d?%d?%d?%d?%d?%d?%d?%d?)$')
  return time and not use('queue').is_sorted and not call('XPENDING', STREAM, GROUP, '-', last, '1')[1]
    and not call('XRANGE', STREAM, '-', '(' .. entries[1], 'COUNT', '1')[1]
    and call('XTRIM', STREAM, 'MINID', time .. sequence + 1)
end

-- Takes out at most 1,000 entries, given in their order. The field `removed` of `runtime` counts them,
-- so that what others remove can be told apart.
function stream.remove(entries)
  local size = #entries
  local were_pending = call('XACK', STREAM, GROUP, unpack(entries)) == size
  local removed = were_pending and size > 8 and cut(entries) or call('XDEL', STREAM, unpack(entries))
  call('HINCRBY', context.runtime, 'removed', removed < size and removed or size)
end

return stream

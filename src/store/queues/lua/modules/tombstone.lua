-- A queue that an operator has deleted has the key `deleted` for a while. Maintenance would otherwise make
-- its stream anew. A new job ends that.

local context = use('context')

local tombstone = {}

function tombstone.set()
  redis.call('SET', context.prefix .. 'deleted', context.now, 'PX', 3600000)
end

function tombstone.is_deleted()
  return context.has_key('deleted') and redis.call('EXISTS', context.stream) == 0
end

return tombstone

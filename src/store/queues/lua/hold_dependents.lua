-- Lets no job start for a while, if the end of one job can let another through. Many are about to be cancelled, and
-- the later ones of an ordered key, or a batch's callback, would otherwise run before their own turn has come.
--
-- Inputs  ms

local context, queue = use('context'), use('queue')

if queue.limits.ordered or context.has_key('in:held') or context.has_key('batches') then
  redis.call('HSET', context.runtime, 'cleared_until', math.max(queue.cleared_until, context.now + context.input.ms))
end

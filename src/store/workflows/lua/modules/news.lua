-- What a run learns each time it reads or writes its journal (job/workflow/sync.rs).
--
-- Inputs  consumer, entry, deliveries, origin, id and depth; is_over_limit, if Redis has refused the call

local context, queue = use('context'), use('queue')
local input = context.input

local news = {}

-- Gives nil if the run has lost the job.
function news.gather()
  if use('fence').lost(input.consumer, { input.entry }, { input.deliveries }) then
    return nil
  end
  return {
    now = context.now,
    is_cancelled = context.has_key('requests') and use('requests').is_cancelled(input.origin),
    is_full = input.is_over_limit and not use('headroom').admits_workflow(input.origin, input.depth),
    is_restricted = queue.is_restricted,
  }
end

return news

-- Applies what a worker has decided about its jobs (settlement.rs).
--
-- Like settlements come together, as columns (columns.lua). All have a `verb`, `entries` and
-- `deliveries`, and may have `logs`, and `unstarted` and `refunds` (upstream.lua). The verb 'succeed' has the
-- columns of finish.lua and `follow_ups`, and the others are in set_aside.lua. Outcomes are the arguments from
-- `outcomes_at` on.

local context, fence = use('context'), use('fence')

local settle = {}

local function apply(jobs, report)
  if jobs.verb ~= 'succeed' then
    return use('set_aside')[jobs.verb](jobs, report)
  end
  -- First, since their keys let the next jobs through as they end.
  if use('queue').is_restricted or use('queue').limits.disable_after_ms then
    use('upstream').count_successes(jobs)
  end
  if jobs.follow_ups then
    use('follow_ups').finish_parents(jobs, report)
  else
    use('finish').all(jobs)
  end
end

-- No token knows what has been done to the group from outside, so the first and the last entry are still checked.
local function is_vouched_for(jobs)
  local entries, consumer = jobs.entries, context.input.consumer
  return jobs.verb == 'succeed' and #entries > 4 and not jobs.deliveries
    and not fence.lost(consumer, { entries[1] }) and not fence.lost(consumer, { entries[#entries] })
end

-- Adds to `report`: `refused`, the entries that the worker no longer holds; `excused`, those whose
-- failure spent no attempt; and `failed`, the id and reason of each job that is dead instead.
function settle.all(settlements, report, has_token)
  for _, jobs in ipairs(settlements) do
    local entries = jobs.entries
    if jobs.outcomes_at then
      jobs.ttl = jobs.ttl or use('retention').result_ttl
      jobs.outcomes = { unpack(ARGV, jobs.outcomes_at, jobs.outcomes_at + #entries - 1) }
    end
    local lost = not (has_token and is_vouched_for(jobs))
      and fence.lost(context.input.consumer, entries, jobs.deliveries) or nil
    if lost then
      report.refused = report.refused or {}
      for i in pairs(lost) do
        table.insert(report.refused, entries[i])
      end
    end
    if jobs.logs and not context.input.memory_full then
      use('logs').write_all(jobs.logs, #entries, lost, jobs.verb == 'succeed' and not jobs.follow_ups)
    end
    local held = not lost and jobs or use('columns').without(jobs, lost)
    if held then
      apply(held, report)
    end
  end
end

return settle

-- Applies what a worker has decided about its jobs (store/settlement.rs).
--
-- Like settlements come together, as columns (columns.lua). All have a `verb`, `entries` and
-- `deliveries`, and may have `logs`. The verb 'succeed' has the columns of finish.lua and `follow_ups`, and
-- the others are in setbacks.lua. Outcomes are the arguments from `outcomes_at` on.

local context, fence = use('context'), use('fence')

local settle = {}

local function apply(jobs, report)
  if jobs.verb ~= 'succeed' then
    return use('setbacks')[jobs.verb](jobs, report)
  end
  local limits = use('state').limits
  -- First, since their keys let the next jobs through as they end.
  for i = 1, jobs.keys and (limits.key_breaker or limits.disable_after_ms) and #jobs.entries or 0 do
    if jobs.keys[i] then
      use('isolate').try(use('key_failures').forget, jobs.keys[i])
    end
  end
  if jobs.follow_ups then
    use('follow_ups').finish_parents(jobs, report)
  else
    use('finish').all(jobs)
  end
  if limits.breaker then
    use('breaker').success()
  end
end

-- Adds to `report`: `refused`, the entries that the worker no longer holds; `excused`, those whose
-- failure spent no attempt; and `failed`, the id and reason of each job that is dead instead.
function settle.all(settlements, report)
  for _, jobs in ipairs(settlements) do
    local entries = jobs.entries
    if jobs.outcomes_at then
      jobs.ttl = jobs.ttl or use('retention').result_ttl
      jobs.outcomes = { unpack(ARGV, jobs.outcomes_at, jobs.outcomes_at + #entries - 1) }
    end
    if jobs.verb == 'hand_back' then
      -- They may have been read directly, and a worker of an earlier release would not admit them.
      use('admission').catch_up(entries[#entries])
    end
    local lost = fence.lost(context.input.consumer, entries, jobs.deliveries)
    if lost then
      report.refused = report.refused or {}
      for i in pairs(lost) do
        table.insert(report.refused, entries[i])
      end
    end
    if jobs.logs and not context.input.memory_full then
      use('logs').write_all(jobs.logs, #entries, lost)
    end
    local held = not lost and jobs or use('columns').without(jobs, lost)
    if held then
      apply(held, report)
      if held.deliveries and held.verb ~= 'hand_back' then
        redis.call('HDEL', context.prefix .. 'suspects', unpack(held.entries))
      end
    end
  end
end

return settle

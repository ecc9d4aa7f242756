-- Copies the outcomes of children to their parents. A child has the field `ackline.parent`:
-- "QUEUE ORIGIN GROUP.INDEX DEPTH", and " handled" if its death does not block its key.
--
-- It does no harm to repeat a report. The first outcome stands, but that of a dead child gives way to
-- its retry, unless the parent has acted on it and says so with `pinned:GROUP`.

local children, journal = use('children'), use('journal')
local call = redis.call

local reports = {}

-- The state of a dead child that runs again.
local RETRIED = 'retried'

local function count(tally, state, step)
  tally.ended = tally.ended + step
  tally.dead = tally.dead + (state == 'dead' and step or 0)
  tally.failed = tally.failed + (state ~= 'succeeded' and step or 0)
end

-- `report` is about children of one group that ended alike: queue, theirs; parent; group; state; and
-- their slots, origins and outcomes; and has_cleaned_up, if one of them has.
function reports.apply(stream, report)
  local parent, state = report.parent, report.state
  local bytes = journal.bytes(stream, parent)
  if not bytes then
    return
  end
  local key, slots_key = journal.key(stream, parent), children.key(stream, parent)
  local tally, values, added, is_full = journal.tally(stream, parent, report.group), {}, 0, false
  for i, value in ipairs(call('HMGET', slots_key, unpack(report.slots))) do
    local slot, outcome = report.slots[i], report.outcomes[i]
    local queue, origin, before = string.match(value or '', '^(%S+) (%S*) ?(%a*)')
    -- A producer's copy of a child is not that child.
    local is_child = queue == report.queue and (origin == report.origins[i] or origin == '')
    if is_child and (before == '' or before == 'dead' and call('HEXISTS', key, 'pinned:' .. report.group) == 0) then
      if before == 'dead' then
        count(tally, before, -1)
        call('HDEL', key, 'dead:' .. slot)
        added = added - #value + string.find(value, '\n', 1, true)
      end
      count(tally, state, state == RETRIED and 0 or 1)
      if state == 'dead' then
        call('HSET', key, 'dead:' .. slot, '')
      end
      if bytes + added + #outcome > journal.MAX_BYTES then
        is_full, outcome = true, ''
      end
      added = added + #outcome
      local ending = state == RETRIED and '' or ' ' .. state .. '\n' .. outcome
      values[#values + 1] = slot
      values[#values + 1] = queue .. ' ' .. report.origins[i] .. ending
    end
  end
  if values[1] then
    call('HSET', slots_key, unpack(values))
    tally.ended_at = use('context').now
    journal.save_tally(stream, parent, report.group, tally)
    journal.grow(stream, parent, added)
  end
  if report.has_cleaned_up then
    call('HSET', key, journal.CLEANED_UP, '')
  end
  if is_full then
    call('HSET', key, 'overflow', '1')
  end
  if state == RETRIED then
    journal.plan_child_check(stream, parent)
  elseif is_full or tally.ended == tally.size then
    use('suspension').resume_if_due(stream, parent)
  end
end

-- A journal without a size has ended, or its queue has yet to be migrated.
local function apply_if_open(stream, report)
  local key = journal.key(stream, report.parent)
  if not journal.bytes(stream, report.parent) and call('EXISTS', key) == 1 and call('HEXISTS', key, 'ended') == 0 then
    error({ err = 'the journal is not open' })
  end
  reports.apply(stream, report)
end

-- For jobs of this queue. The three lists are columns (columns.lua). The state 'deleted' is for a
-- dead job that can no longer be retried.
function reports.send(state, parents, origins, outcomes)
  local messages, own, all, found = use('messages'), use('stream').queue(), {}, {}
  for i = 1, #origins do
    local head, queue, parent, group, index = string.match(parents[i] or '', '^(([%w_.-]+) (%d+%-%d+) (%d+))(%.%d+) ')
    if head then
      if not found[head] then
        found[head] = { kind = 'report', to = queue, queue = own, parent = parent, group = group, state = state,
          slots = {}, origins = {}, outcomes = {} }
        all[#all + 1] = found[head]
      end
      local report, at = found[head], #found[head].slots + 1
      report.has_cleaned_up = report.has_cleaned_up or state == 'dead' and journal.has_cleaned_up(origins[i])
      report.slots[at], report.origins[at], report.outcomes[at] = group .. index, origins[i], outcomes[i]
    end
  end
  for _, report in ipairs(all) do
    if not messages.try_directly(report.to, apply_if_open, report) then
      messages.post(report.to, report)
    end
  end
end

return reports

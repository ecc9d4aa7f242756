-- Asking after children that have not reported. On a cluster, a failover can lose a child or its report
-- while the parent's node keeps waiting, and anywhere a child can be deleted from outside.
--
-- The timer `inquire:ORIGIN` sends the question to the children's queue. The answer is a report like any
-- other, or says that the child is lost, and then its parent resumes and adds it again.

local context, children, journal, parcels = use('context'), use('children'), use('journal'), use('parcels')
local call, STREAM = redis.call, context.stream

local inquiries = {}

local SOONEST, LATEST = 10000, 3600000
local MAX_ASKED, MAX_SCANNED = 50, 1000

-- The older a workflow is, the more rarely it asks.
function inquiries.plan(origin)
  local age = context.now - use('entry_id').time(origin)
  use('timers').set('inquire:' .. origin, context.now + math.min(math.max(math.floor(age / 4), SOONEST), LATEST))
end

-- Asks after some of a workflow's children. The field `inquired` of its journal says where to go on.
function inquiries.ask(origin)
  local key, own = journal.key(STREAM, origin), use('stream').queue()
  if not journal.bytes(STREAM, origin) then
    return
  end
  local start = call('HGET', key, 'inquired') or '0'
  local cursor, questions, asked, scanned, is_open = start, {}, 0, 0, false
  repeat
    local page = call('HSCAN', children.key(STREAM, origin), cursor, 'COUNT', 20)
    for i = 1, #page[2], 2 do
      local queue, child, state = string.match(page[2][i + 1], '^(%S+) (%S*) ?(%a*)')
      is_open = is_open or state == '' or state == 'dead'
      if child ~= '' and (state == '' or state == 'dead') then
        questions[queue] = questions[queue] or { kind = 'inquiry', from = own, parent = origin, children = {} }
        table.insert(questions[queue].children, { page[2][i], child })
        asked = asked + 1
      end
      scanned, context.bytes = scanned + 1, context.bytes + #page[2][i + 1]
    end
    cursor = page[1]
  until cursor == '0' or asked >= MAX_ASKED or scanned >= MAX_SCANNED or context.bytes > context.max_bytes
  call('HSET', key, 'inquired', cursor)
  for queue, question in pairs(questions) do
    parcels.post(queue, question)
  end
  if not is_open and cursor ~= '0' then
    use('timers').set('inquire:' .. origin, context.now + 100)
  elseif is_open or start ~= '0' then
    inquiries.plan(origin)
  end
end

-- On the children's queue.
function inquiries.answer(question)
  local lost = { kind = 'lost', queue = use('stream').queue(), parent = question.parent, children = {} }
  for _, asked in ipairs(question.children) do
    local slot, origin = asked[1], asked[2]
    use('group').forget_if_deleted(use('place').entry_of(origin))
    if context.bytes < context.max_bytes and not use('place').locate(origin) then
      local dead = use('dead').with_id(origin)
      local outcome = dead and dead[2][6] or call('GET', use('results').PREFIX .. origin)
      if outcome then
        local parent = table.concat({ question.from, question.parent, slot, '' }, ' ')
        use('reports').send(string.match(outcome, '"state":"(%a+)"'), { parent }, { origin }, { outcome })
        context.bytes = context.bytes + (dead and use('tables').total_length(dead[2]) or #outcome)
      else
        table.insert(lost.children, asked)
      end
    end
  end
  if lost.children[1] then
    -- Behind any report that is still in the outbox.
    parcels.post(question.from, lost)
  end
end

-- On the parent's queue.
function inquiries.forget(lost)
  local key = children.key(STREAM, lost.parent)
  for _, child in ipairs(journal.bytes(STREAM, lost.parent) and lost.children or {}) do
    local slot, group = child[1], string.match(child[1], '^%d+')
    if call('HGET', key, slot) == lost.queue .. ' ' .. child[2] then
      local tally = journal.tally(STREAM, lost.parent, group)
      tally.added = tally.added - 1
      journal.save_tally(STREAM, lost.parent, group, tally)
      call('HDEL', key, slot)
      context.count('children_lost')
    end
  end
  use('suspension').resume_if_due(STREAM, lost.parent)
end

return inquiries

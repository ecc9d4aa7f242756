-- Asking after children that have not reported. On a cluster, a failover can lose a child or its report
-- while the parent's node keeps waiting, and anywhere a child can be deleted from outside.
--
-- The sorted set `inquiries` has the workflows by when they ask next. The answer is a report like any
-- other, or says that the child is lost, and then its parent resumes and adds it again.

local context, children, journal, parcels = use('context'), use('children'), use('journal'), use('parcels')
local call, STREAM = redis.call, context.stream

local inquiries = {}

local MAX_ASKED, MAX_SCANNED = 50, 1000
-- However many workflows wait, only so many of a queue's ask in so many milliseconds.
local ASKERS, PAUSE = 5, 100

-- Asks after some of a workflow's children. The field `inquired` of its journal says where to go on.
local function ask(origin)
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
    journal.inquire_at(STREAM, origin, context.now)
  elseif is_open or start ~= '0' then
    journal.plan_inquiry(STREAM, origin)
  end
end

-- Sets the timer for the next ones.
function inquiries.ask_due()
  local key = STREAM .. ':inquiries'
  for _, origin in ipairs(call('ZRANGE', key, '-inf', context.now, 'BYSCORE', 'LIMIT', 0, ASKERS)) do
    call('ZREM', key, origin)
    use('isolate').try(ask, origin)
  end
  local next_due = call('ZRANGE', key, 0, 0, 'WITHSCORES')[2]
  if next_due then
    use('timers').set('inquire:', math.max(next_due, context.now + PAUSE))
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
  -- It must not overtake a report that is still in the outbox.
  if lost.children[1] and not (call('XLEN', STREAM .. ':outbox') == 0
    and parcels.try_directly(question.from, inquiries.forget, lost)) then
    parcels.post(question.from, lost)
  end
end

-- `stream` is that of the parent's queue.
function inquiries.forget(stream, lost)
  local key = children.key(stream, lost.parent)
  for _, child in ipairs(journal.bytes(stream, lost.parent) and lost.children or {}) do
    local slot, group = child[1], string.match(child[1], '^%d+')
    local head, outcome = string.match(call('HGET', key, slot) or '', '^([^\n]*)\n?(.*)$')
    if head == lost.queue .. ' ' .. child[2] then
      local tally = journal.tally(stream, lost.parent, group)
      tally.added = tally.added - 1
      journal.save_tally(stream, lost.parent, group, tally)
      call('HDEL', key, slot)
      call('HINCRBY', stream .. ':stats', 'children_lost', 1)
    elseif head == lost.queue .. ' ' .. child[2] .. ' dead' then
      use('reports').apply(stream, { queue = lost.queue, parent = lost.parent, group = group, state = 'deleted',
        slots = { slot }, origins = { child[2] }, outcomes = { outcome } })
    end
  end
  use('suspension').resume_if_due(stream, lost.parent)
end

return inquiries

-- Asking after children that have not reported. On a cluster, a failover can lose a child or its report
-- while the parent's node keeps waiting, and anywhere a child can be deleted from outside.
--
-- A workflow that has children has a timer for when it asks next. The answer is a report like any
-- other, or says that the child is lost, and then its parent resumes and adds it again.

local context, children, journal, messages = use('context'), use('children'), use('journal'), use('messages')
local call, STREAM = redis.call, context.stream

local child_checks = {}

local MAX_ASKED, MAX_SCANNED = 50, 1000
-- However many workflows wait, those of one queue ask at least so many milliseconds apart.
local SPACING = 20

-- Asks after some of a workflow's children. The field `inquired` of its journal says where to go on.
function child_checks.ask(origin)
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
    messages.post(queue, question)
  end
  if not is_open and cursor ~= '0' then
    journal.check_children_at(STREAM, origin, context.now)
  elseif is_open or start ~= '0' then
    journal.plan_child_check(STREAM, origin)
  end
end

function child_checks.take_turn(origin)
  local turn = math.max(context.now, (call('HGET', context.runtime, 'checks_at') or 0) + SPACING)
  call('HSET', context.runtime, 'checks_at', turn)
  use('timers').set('check:' .. origin, turn)
end

-- On the children's queue.
function child_checks.answer(question)
  local lost = { kind = 'lost', queue = use('stream').queue(), parent = question.parent, children = {} }
  for _, asked in ipairs(question.children) do
    local slot, origin = asked[1], asked[2]
    if context.bytes < context.max_bytes and not use('find').is_still_there(origin) then
      local dead = use('dead').find(origin)
      local outcome = dead and dead[2][6] or call('GET', use('results').PREFIX .. origin)
      if outcome then
        local parent = table.concat({ question.from, question.parent, slot, '' }, ' ')
        use('reports').send(use('outcome').state_of(outcome), { parent }, { origin }, { outcome })
        context.bytes = context.bytes + (dead and use('tables').total_length(dead[2]) or #outcome)
      else
        table.insert(lost.children, asked)
      end
    end
  end
  -- It must not overtake a report that is still on its way.
  if lost.children[1] and not (call('XLEN', STREAM .. ':outgoing') == 0
    and messages.try_directly(question.from, child_checks.forget, lost)) then
    messages.post(question.from, lost)
  end
end

-- `stream` is that of the parent's queue.
function child_checks.forget(stream, lost)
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

return child_checks

-- Describes some keys: one that is named, or those with the most held jobs and some that have controls.
--
-- Inputs  key, or else most and cursor. Only the first page, of the cursor '0', has the busiest keys.
-- Reply   {the next cursor or '0', rows}. A row is {key, jobs let through, jobs held, its controls as JSON,
--         ms left of a hold, 1 if its breaker is open, ms until its rate or breaker allows a start, the
--         origin of a job outside the stream that it waits for, whether that is dead, its record}.

local context, key_line, key_state = use('context'), use('key_line'), use('key_state')
local call, input, PREFIX = redis.call, context.input, context.prefix

local function row(name)
  local slots, first = key_line.count(name, key_line.SLOT), key_line.first(name, key_line.PLACE, 1)[1]
  local state = first and slots == 0 and use('find').state(first)
  local blocker = state and state ~= 'waiting' and state ~= 'running' and first
  local starts, opens_at = key_state.allowance(name)
  return {
    name,
    state and 1 or slots,
    key_line.count(name, key_line.HELD),
    call('HGET', key_state.CONTROLS, name) or '{}',
    math.max(key_state.of(name).hold_until - context.now, 0),
    key_state.is_breaker_open(name) and 1 or 0,
    starts == 0 and opens_at and opens_at - context.now or 0,
    blocker or false,
    state == 'dead' and 1 or 0,
    input.key and call('HGET', PREFIX .. 'records', name) or false,
  }
end

if input.key then
  return { '0', { row(input.key) } }
end

local names, rows, seen = {}, {}, {}
if input.cursor == '0' then
  names = call('ZRANGE', key_line.INDEX, 0, input.most - 1, 'REV')
end
local page = call('HSCAN', key_state.CONTROLS, input.cursor, 'COUNT', input.most)
for i = 1, #page[2], 2 do
  names[#names + 1] = page[2][i]
end
for _, name in ipairs(names) do
  if not seen[name] then
    local is_readable, found = use('isolate').try(row, name)
    seen[name], rows[#rows + 1] = true, is_readable and found or nil
  end
end
return { page[1], rows }

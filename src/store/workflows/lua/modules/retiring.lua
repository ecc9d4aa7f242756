-- What becomes of a workflow's journal once its job will never run again. Its unfinished children are cancelled.
--
-- While the job's outcome is kept, so is an outline of the journal, as a part of the queue's history. With
-- keep_payloads, all of it is. The field `ended` says until when, `kept` sums the size, and `is_outline` marks an
-- outline.

local context, journal = use('context'), use('journal')
local call, STREAM = redis.call, context.stream

local retiring = {}

-- As in admin/workflows.rs.
local SHOWN_CHILDREN = 5
-- What Redis needs for the keys, and for each field.
local OVERHEAD, FIELD_BYTES = 400, 16

-- Deletes a portion of a journal, and calls off its children. Gives whether nothing is left.
function retiring.erase(origin)
  local key, children = journal.key(STREAM, origin), use('children')
  children.call_off_all(origin, '0', function() end)
  if call('EXISTS', children.key(STREAM, origin)) == 1 then
    return false
  elseif call('HLEN', key) > 2000 then
    call('HDEL', key, unpack(call('HRANDFIELD', key, 2000)))
    return false
  end
  call('DEL', key)
  return true
end

-- Gives the cursor to go on with. It starts with a letter once the children are done.
local function shorten_some(origin, cursor)
  local key, keeps_all, size = journal.key(STREAM, origin), use('retention').keep_payloads, 0
  if not string.find(cursor, '^j') then
    cursor = use('children').call_off_all(origin, cursor, function(slot, value)
      local head = string.match(value, '^[^\n]*')
      local is_shown = tonumber(string.match(slot, '%d+$')) < SHOWN_CHILDREN or string.find(head, ' dead$')
      local short = keeps_all and value or is_shown and head
      size = size + (short and #short + FIELD_BYTES or 0)
      return short
    end)
    cursor = cursor == '0' and 'j0' or cursor
  end
  if string.find(cursor, '^j') then
    local fields
    cursor, fields = journal.read(origin, string.sub(cursor, 2))
    for i = 1, #fields, 2 do
      local short = keeps_all and fields[i + 1] or journal.outline(fields[i], fields[i + 1])
      if short ~= fields[i + 1] then
        call('HSET', key, fields[i], short)
      end
      size = size + #fields[i] + #short + FIELD_BYTES
    end
    cursor = cursor ~= '0' and 'j' .. cursor
  end
  return cursor, call('HINCRBY', key, 'kept', size) + OVERHEAD
end

-- Gives whether it is done.
local function keep_some(origin, expiry)
  local key, most = journal.key(STREAM, origin), use('retention').max_history
  local cursor, size = shorten_some(origin, call('HGET', key, 'cursor') or '0')
  if size > most then
    call('HSET', key, 'ended', 0)
    return false
  elseif cursor then
    call('HSET', key, 'cursor', cursor)
    return false
  end
  if not use('retention').keep_payloads then
    call('HSET', key, 'is_outline', '')
  end
  call('PEXPIRE', key, expiry - context.now)
  call('PEXPIRE', use('children').key(STREAM, origin), expiry - context.now)
  use('archive').weigh(expiry, { origin }, size, most)
  return true
end

-- Does a portion, and leaves a timer for the rest. Gives whether it is done.
function retiring.go_on(origin)
  local expiry, is_done = tonumber(call('HGET', journal.key(STREAM, origin), 'ended')) or 0
  if expiry > context.now then
    is_done = keep_some(origin, expiry)
  else
    is_done = retiring.erase(origin)
  end
  if not is_done then
    use('timers').bring_forward('erase:' .. origin, context.now)
  end
  return is_done
end

-- `own` is the job's stored state. Without an `expiry`, nothing is kept.
function retiring.begin(origin, own, expiry)
  use('isolate').or_warn(origin, 'delete its journal', function()
    if own.has_inbox then
      use('inbox').close(origin)
    end
    if own.has_journal then
      local key = journal.key(STREAM, origin)
      call('ZREM', use('timers').KEY, 'children:' .. origin, 'check:' .. origin, 'stop:' .. origin)
      call('HDEL', key, 'bytes', 'cursor', 'waits')
      call('HSET', key, 'ended', not context.input.memory_full and expiry or 0)
      retiring.go_on(origin)
    end
  end)
end

return retiring

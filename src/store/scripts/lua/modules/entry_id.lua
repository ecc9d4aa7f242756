-- The ids of stream entries.

local entry_id = {}
local char, find, sub = string.char, string.find, string.sub

-- Whether Redis would take this for an entry id.
function entry_id.is_valid(text)
  local time, sequence = string.match(text, '^(%d+)%-(%d+)$')
  return time ~= nil and #time < 20 and #sequence < 20
end

-- The shape that no producer's own id may have.
function entry_id.is_reserved(text)
  return string.byte(text, 14) == 45 and string.find(text, '^%d%d%d%d%d%d%d%d%d%d%d%d%d%-%d+$') ~= nil
end

function entry_id.time(entry)
  return tonumber(string.match(entry, '^%d+'))
end

-- A form that a sorted set orders as the stream does: each number follows a letter for its length.
function entry_id.sortable(entry)
  local dash = find(entry, '-', 1, true)
  return char(63 + dash) .. sub(entry, 1, dash - 1) .. char(64 + #entry - dash) .. sub(entry, dash + 1)
end

-- The entry id whose sortable form ends this text.
function entry_id.unsorted(text)
  local time, sequence = string.match(text, '%u(%d+)%u(%d+)$')
  return time .. '-' .. sequence
end

function entry_id.before(a, b)
  local a_time, b_time = entry_id.time(a), entry_id.time(b)
  if a_time ~= b_time then
    return a_time < b_time
  end
  return tonumber(string.match(a, '%d+$')) < tonumber(string.match(b, '%d+$'))
end

return entry_id

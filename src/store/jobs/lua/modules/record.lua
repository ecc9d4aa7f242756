-- A job's record: JSON of what it has been through (job/record.rs). It is kept as text, since Lua
-- would round its numbers.

local record = { EMPTY = '{"attempts":0}' }

local KNOWN = {
  attempts = true, snoozed_ms = true, delayed = true, replayed_at = true, throttled = true, history = true,
}

-- The text of each member of an object, and its name.
local function members(json)
  local found, depth, start, at = {}, 0, 2, 2
  while at do
    at = string.find(json, '[%[%]{}",]', at)
    local mark = at and string.sub(json, at, at)
    if mark == '"' then
      repeat
        at = string.find(json, '["\\]', at + 1)
        local is_escape = at and string.sub(json, at, at) == '\\'
        at = is_escape and at + 1 or at
      until not is_escape
    elseif mark == '{' or mark == '[' then
      depth = depth + 1
    elseif depth == 0 and mark then
      local text = string.sub(json, start, at - 1)
      found[#found + 1], start = { text = text, name = string.match(text, '^%s*"([^"]*)"') }, at + 1
    elseif mark ~= ',' then
      depth = depth - 1
    end
    at = at and at + 1
  end
  return found
end

-- A record for a new run: `fresh` members, and then those of `old` that say nothing of past runs. That
-- includes any that a later version wrote.
function record.renewed(old, fresh)
  local kept = { fresh }
  for _, member in ipairs(members(old or record.EMPTY)) do
    if member.name and not KNOWN[member.name] and not string.find(fresh, '"' .. member.name .. '":', 1, true) then
      kept[#kept + 1] = member.text
    end
  end
  return '{' .. table.concat(kept, ',') .. '}'
end

function record.attempts(json)
  return tonumber(string.match(json or '', '^{"attempts":(%d+)')) or 0
end

-- When the job was last replayed, as text. Nested objects come after that member.
function record.replayed_at(json)
  return string.match(json or '', '^{[^{]*"replayed_at":(%d+)')
end

return record

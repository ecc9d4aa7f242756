-- Helpers for Lua's tables.

local tables = {}

-- Turns the names and values of a reply into a map.
function tables.to_map(list)
  local map = {}
  for i = 1, #list, 2 do
    map[list[i]] = list[i + 1]
  end
  return map
end

function tables.total_length(strings)
  local bytes = 0
  for i = 1, #strings do
    bytes = bytes + #strings[i]
  end
  return bytes
end

return tables

-- Jobs that come as columns: a table whose lists all describe the same jobs, in the order of `entries`.

local columns = {}

-- The same without the jobs whose indices are in the set `dropped`. Gives nil if none is left.
function columns.without(jobs, dropped)
  local rest = {}
  for name, column in pairs(jobs) do
    if type(column) == 'table' then
      local kept, size = {}, 0
      for i = 1, #jobs.entries do
        if not dropped[i] then
          size = size + 1
          kept[size] = column[i]
        end
      end
      rest[name] = next(kept) and kept
    else
      rest[name] = column
    end
  end
  return rest.entries and rest
end

-- `column`, with its gaps filled from `defaults`.
function columns.filled(column, defaults)
  local all = { unpack(defaults) }
  for i = 1, #all do
    all[i] = column[i] or all[i]
  end
  return all
end

-- For the jobs that have a value in `column`: those values, and theirs in two more columns.
function columns.having(size, column, second, third)
  local whole = 0
  while column[whole + 1] do
    whole = whole + 1
  end
  if whole == size then
    return column, second, third or {}
  end
  local values, seconds, thirds, found = {}, {}, {}, 0
  for i = 1, size do
    if column[i] then
      found = found + 1
      values[found], seconds[found], thirds[found] = column[i], second[i], third and third[i]
    end
  end
  return values, seconds, thirds
end

return columns

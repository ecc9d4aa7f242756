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

return columns

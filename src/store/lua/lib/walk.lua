-- Going through many jobs, a bounded number at a time.

local WALK_PAGE = 8
local WALK_BYTES = 2000000

-- Gives a function that is told of each job's values, and says when this call has done enough.
local function allowance(jobs)
  local bytes = 0
  return function(values)
    for _, value in ipairs(values) do
      bytes = bytes + #value
    end
    jobs = jobs - 1
    return jobs <= 0 or bytes > WALK_BYTES
  end
end

-- Visits a stream's entries until `visit` gives true. Gives that entry's id, or false at the end.
local function walk_stream(stream, backwards, from, to, visit)
  while true do
    local page = backwards and call('XREVRANGE', stream, from, to, 'COUNT', WALK_PAGE)
      or call('XRANGE', stream, from, to, 'COUNT', WALK_PAGE)
    for _, entry in ipairs(page) do
      if visit(entry) then
        return entry[1]
      end
    end
    if #page < WALK_PAGE then
      return false
    end
    from = '(' .. page[WALK_PAGE][1]
  end
end

-- The producer's first value under a reserved name that is not empty.
local function field_of(fields, first, name)
  for i = first, #fields, 2 do
    if #fields[i] == #name and string.lower(fields[i]) == name and fields[i + 1] ~= '' then
      return fields[i + 1]
    end
  end
  return false
end

-- `input.having` maps reserved names to the values that a job must have.
local function is_wanted(fields, first)
  for name, value in pairs(input.having) do
    if field_of(fields, first, name) ~= value then
      return false
    end
  end
  return true
end

-- Reads a part of a job's journal.
--
-- Inputs  origin; cursor, which is '0' at first; is_outline, to leave out results and signals' payloads;
--         consumer, entry and deliveries, for a run
-- Reply   {the journal's size, the cursor to go on with or '0', fields and values}, or nil if that run
--         has lost the job

local context, journal = use('context'), use('journal')
local input = context.input

-- Another worker may have finished the job, and a run must not take the deleted journal for an empty one.
if input.consumer then
  local row = use('group').row(input.entry)
  if not (row and row[2] == input.consumer and row[4] == input.deliveries) then
    return false
  end
end

local key, cursor, found = journal.key(context.stream, input.origin), input.cursor, {}
repeat
  local page = redis.call('HSCAN', key, cursor, 'COUNT', 16)
  for i = 1, #page[2], 2 do
    local field, value = page[2][i], page[2][i + 1]
    context.bytes = context.bytes + #value
    if input.is_outline and (string.find(field, '^step:') or string.find(field, '^signal:')) then
      value = string.match(value, '^%d* ?')
    end
    found[#found + 1] = field
    found[#found + 1] = value
  end
  cursor = page[1]
until cursor == '0' or #found >= 4000 or context.bytes > context.max_bytes
return { journal.bytes(context.stream, input.origin) or 0, cursor, found }

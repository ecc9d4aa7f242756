-- Reads a part of a job's journal, for an operator.
--
-- Inputs  origin; cursor, which is '0' at first; is_outline, to leave out results and signals' payloads
-- Reply   {the cursor to go on with or '0', fields and values}

local input, journal = use('context').input, use('journal')

local cursor, fields = journal.read(input.origin, input.cursor)
for i = 1, input.is_outline and #fields or 0, 2 do
  fields[i + 1] = journal.outline(fields[i], fields[i + 1])
end
return { cursor, fields }

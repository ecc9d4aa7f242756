-- Reads a part of a running job's journal.
--
-- Inputs  those of modules/news.lua; cursor, which is '0' at first; generation, as the job's record has it
-- Reply   {MessagePack of the news, the journal's size, the cursor to go on with or '0', fields and values};
--         nil if the run has lost the job; or BEHIND

local context, journal = use('context'), use('journal')
local input = context.input

-- Another worker may have finished the job, and a run must not take the deleted journal for an empty one.
local news = use('news').gather()
if not news then
  return false
elseif input.generation > 0 and not use('workflow').start_afresh(input.origin, input.generation) then
  return { ok = 'BEHIND' }
end
local cursor, fields = journal.read(input.origin, input.cursor)
return { cmsgpack.pack(news), journal.bytes(context.stream, input.origin) or 0, cursor, fields }

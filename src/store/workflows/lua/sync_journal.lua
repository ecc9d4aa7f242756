-- Adds to a running job's journal, if the worker still holds the job, and tells the run what has happened.
--
-- Inputs  those of modules/news.lua; writes (modules/workflow.lua); groups and signals, which the run waits for
-- Args    the fields of its children
-- Reply   MessagePack of the news, or nil if the run has lost the job

local context, journal, workflow = use('context'), use('journal'), use('workflow')
local input = context.input
local origin, writes = input.origin, input.writes

local news = use('news').gather()
if not news then
  return false
end
for _, pin in ipairs(writes and writes.pins or {}) do
  if journal.tally(context.stream, origin, pin[1]).dead < pin[2] then
    return cmsgpack.pack({ has_conflict = true })
  end
end
if input.is_over_limit and writes and writes.children[1] then
  news.is_full = news.is_full or not use('headroom').admits_children(origin, writes.children)
end
if writes then
  workflow.write(origin, writes, not (news.is_full or news.is_cancelled))
end

news.tallies, news.signals, news.cancels = {}, {}, context.has_posted and use('messages').cancels
for _, group in ipairs(input.groups) do
  local tally = redis.call('HGET', journal.key(context.stream, origin), 'tally:' .. group)
  news.tallies[#news.tallies + 1] = tally and { group, tally } or nil
end
news.has_overflow = input.groups[1] and redis.call('HEXISTS', journal.key(context.stream, origin), 'overflow') == 1
if input.signals[1] then
  local unseen_from = not use('admission').catch_up('+') and use('entry_id').time(use('queue').admitted) or nil
  news.signals_due_from = use('signals').due_from(input.id, origin, unseen_from)
end
for _, name in ipairs(input.signals) do
  news.signals[#news.signals + 1] = use('inbox').oldest(context.stream, origin, name)
end
return cmsgpack.pack(news)

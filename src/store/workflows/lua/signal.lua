-- Puts a signal in a job's inbox, and resumes the job if it waits for that.
--
-- Inputs  id, of that job; name; from, the signal's own origin; own_id, if it has one; added_at
-- Args    its payload
-- Reply   'delivered', 'duplicate', 'ended', 'unknown', 'full' if the inbox has no room, or BEHIND

local context, inbox = use('context'), use('inbox')
local signal = context.input

if not use('admission').catch_up_with(signal.id) then
  return use('admission').BEHIND
end
local first = (use('stored').get(signal.from) or {}).addressee or use('signals').addressee(signal.id)
if not first then
  return 'unknown'
end
use('id_index').remove(signal.id, 'signal', signal.from)
-- It may have been replaced since, and a dead job may be retried.
local origin = use('names').origin(signal.id, first)
signal.mark = inbox.mark(signal.name, signal.own_id, signal.from)
local sender = inbox.sender_of(origin, signal.mark)
-- A copy may have got here first, while this one waited for the job to be added.
if sender and not (use('entry_id').before(signal.from, sender) and inbox.withdraw(origin, signal.name, sender)) then
  return sender == signal.from and 'delivered' or 'duplicate'
elseif not use('find').state(origin) or (use('stored').get(origin) or {}).is_overtaken then
  return 'ended'
elseif not inbox.add(origin, signal, ARGV[2]) then
  return 'full'
end
use('suspension').resume_if_due(context.stream, origin)
return 'delivered'

-- Finds an earlier signal with the same name and id, for the job that has an id now.
--
-- Inputs  id, of that job; name; own_id
-- Reply   its origin, nil, or BEHIND

local input, inbox, signals = use('context').input, use('inbox'), use('signals')

if not use('admission').catch_up('+') then
  return use('admission').BEHIND
end
local origin = signals.addressee(input.id) or input.id
local sender = inbox.sender_of(origin, inbox.mark(input.name, input.own_id))
for _, signal in ipairs(not sender and signals.on_their_way(input.id, origin) or {}) do
  local job, field = use('context').bytes < use('context').max_bytes and use('find').unfinished(signal.origin),
    use('entry').field
  if job and field(job, 'id') == input.own_id and field(job, 'ackline.signal') == input.name then
    return signal.origin
  end
end
return sender

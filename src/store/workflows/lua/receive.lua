-- Takes in a parcel from some queue's outbox (modules/parcels.lua). It does no harm to repeat that.
--
-- Inputs  token and token_ttl, for a receipt
-- Args    the parcel
-- Reply   {1 if it has to be sent again to be done, what its sender has to know or nil}

local context = use('context')
local call, input, parcel = redis.call, context.input, cmsgpack.unpack(ARGV[2])

local function add_children()
  local key = context.prefix .. 'sent:' .. input.token
  local receipt = call('GET', key)
  if not receipt then
    local origins = use('children').add_to(context.stream, parcel.jobs)
    receipt = cmsgpack.pack(parcel.parent, parcel.slots, origins)
    call('SET', key, receipt, 'PX', input.token_ttl)
  end
  return receipt
end

-- Gives true if it had to stop early.
local function cancel()
  local place, group, position = use('place'), use('group'), use('admission').position()
  context.bytes = 0
  for _, origin in ipairs(parcel.origins) do
    local entry = place.entry_of(origin)
    local row = group.row(entry)
    if context.bytes > context.max_bytes then
      return true
    elseif row and not group.is_waiting_room(row[2]) then
      call('HSET', context.prefix .. 'cancels', origin, entry)
    else
      local job = place.locate(origin)
      if job then
        use('withdraw').finish(job, position, { state = 'cancelled', reason = 'its workflow has ended' })
      end
    end
  end
end

if parcel.kind == 'children' then
  return { 0, add_children() }
elseif parcel.kind == 'cancels' then
  return { cancel() and 1 or 0, false }
elseif parcel.kind == 'report' then
  use('reports').apply(context.stream, parcel)
elseif parcel.kind == 'inquiry' then
  use('inquiries').answer(parcel)
elseif parcel.kind == 'lost' then
  use('inquiries').forget(context.stream, parcel)
else
  return redis.error_reply('ERR a later version of Ackline wrote this parcel')
end
return { 0, false }

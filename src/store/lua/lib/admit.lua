-- A bare XADD runs no script, so what an enqueue script would do happens when an entry is read.

local function is_plain(fields)
  for i = 1, #fields, 2 do
    if role_of(fields[i]) then
      return false
    end
  end
  return true
end

-- Says whether an entry that has just been read goes to the worker. If not, it has been dealt with.
local function admit(entry, fields)
  if is_plain(fields) then
    return true
  end
  local job = describe(entry, fields)
  -- An entry with a record is a retry or a replay, and has its id already.
  if job.named and not job.record then
    local claimed, original = claim_id(job)
    if not claimed then
      if job.reply_to then
        answer_duplicate(job.id, original, job.reply_to, input.keep.result_ttl)
      end
      count('duplicates')
      remove(entry)
      return false
    end
  end
  return true
end

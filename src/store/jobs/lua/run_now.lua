-- Makes a scheduled or retrying job due now.
--
-- Inputs  id
-- Reply   1 if there was such a job, or BEHIND

local id, find = use('context').input.id, use('find')

if not use('admission').catch_up_with(id) then
  return use('admission').BEHIND
end
local origin = use('names').origin(id, nil, use('ids').oldest)
local state = origin and find.state(origin)
if state ~= 'scheduled' and state ~= 'retrying' then
  return 0
end
use('promotion').queue({ find.body(origin) })
return 1

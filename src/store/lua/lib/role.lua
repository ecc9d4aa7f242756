-- The fields that Redis acts on, whatever their letter case.

local ROLES = { id = 'id', key = 'key', reply_to = 'reply_to', batch = 'batch', after_batch = 'after_batch' }
local roles_seen = { payload = false, type = false }

local function role_of(name)
  local role = roles_seen[name]
  if role == nil then
    role = #name < 32 and ROLES[string.lower(name)] or false
    roles_seen[name] = role
  end
  return role
end

-- The fields that Redis acts on, whatever their letter case. Gives the name in lower case, or false.
local function role_of(name, is_lower)
  if name == 'id' or name == 'key' or name == 'reply_to' or name == 'batch' or name == 'after_batch' then
    return name
  end
  return not is_lower and name ~= 'payload' and name ~= 'type' and #name < 12 and role_of(string.lower(name), true)
end

-- Ids, keys and names: 1 to 256 bytes of UTF-8 without control characters, exactly as `label` in
-- job/name.rs.

local label = {}

local function is_printable_utf8(text)
  local TAIL = '[\128-\191]'
  local patterns = {
    '^[\32-\126]+',
    '^\194[\160-\191]',
    '^[\195-\223]' .. TAIL,
    '^\224[\160-\191]' .. TAIL,
    '^[\225-\236\238\239]' .. TAIL .. TAIL,
    '^\237[\128-\159]' .. TAIL,
    '^\240[\144-\191]' .. TAIL .. TAIL,
    '^[\241-\243]' .. TAIL .. TAIL .. TAIL,
    '^\244[\128-\143]' .. TAIL .. TAIL,
  }
  local at = 1
  while at <= #text do
    local last
    for _, pattern in ipairs(patterns) do
      last = last or select(2, string.find(text, pattern, at))
    end
    if not last then
      return false
    end
    at = last + 1
  end
  return true
end

function label.is_valid(text)
  return #text <= 256 and (string.find(text, '^[ -~]*$') ~= nil or is_printable_utf8(text))
end

return label

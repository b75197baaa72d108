-- One partition at one instant: the length of its log, KEYS[1], and its records. They are the other
-- KEYS or, if ARGV[2] is a pattern, all that match it. ARGV[1] is the last byte wanted of each.
local keys, first = KEYS, 2
if ARGV[2] ~= '' then keys, first = redis.call('KEYS', ARGV[2]), 1 end

local records = {}
for at = first, #keys do
  local value = redis.call('GETRANGE', keys[at], 0, ARGV[1])
  if value ~= '' then records[#records + 1] = { keys[at], value, redis.call('PTTL', keys[at]) } end
end
return { redis.call('LLEN', KEYS[1]), records }

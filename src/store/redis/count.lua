-- One hit on a counter. ARGV: the time now, the end of a window that starts now, and its length.
local ends = redis.call('HGET', KEYS[1], 'ends')
if not ends or tonumber(ends) <= tonumber(ARGV[1]) then
  ends = ARGV[2]
  redis.call('HSET', KEYS[1], 'hits', 0, 'ends', ends)
  redis.call('PEXPIRE', KEYS[1], ARGV[3])
end
return { redis.call('HINCRBY', KEYS[1], 'hits', 1), ends }

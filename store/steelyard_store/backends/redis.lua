-- The operations of the Store contract. Scripts do not roll back, so each validates, then writes.
-- ARGV holds the time in milliseconds (or "server"), the smallest step back that is corrected, the
-- operation's name, and its arguments.
--
-- steelyard:sessions             sorted set of session ids
-- steelyard:log:ID               list of events
-- steelyard:size:ID              number of bytes in those events
-- steelyard:blob:ID:NAME         string
-- steelyard:blobs:ID             sorted set of blob names, by expiry time
-- steelyard:queue:QUEUE          sorted set of "ID NAME", by the time when the job is claimable
-- steelyard:job:QUEUE ID NAME    hash of token, attempts and again (1 if enqueued while claimed)
-- steelyard:jobs:ID              set of "QUEUE ID NAME"
-- steelyard:members:QUEUE        sorted set of worker ids, by heartbeat expiry time
-- steelyard:totals               hash of counters
-- steelyard:clock                time of the last write to a queue or a heartbeat

local call = redis.call
local argument_index = 0

local function read_argument()
  argument_index = argument_index + 1
  return ARGV[argument_index]
end

local now, min_clock_step = tonumber(read_argument()), tonumber(read_argument())
-- Key expiry follows the server's clock, so it is used only with that clock.
local uses_server_clock = now == nil
if uses_server_clock then
  local time = call('TIME')
  now = time[1] * 1000 + math.floor(time[2] / 1000)
end

local function format_key(kind, name) return 'steelyard:' .. kind .. ':' .. name end
local function format_blob_key(session_id, name) return format_key('blob', session_id .. ':' .. name) end

-- Returns the queue, the job's member in the queue's sorted set, and the session id.
local function parse_job(job) return string.match(job, '^(%S+) ((%S+) .*)$') end

local function is_claimed_by(job, token)
  return call('HGET', format_key('job', job), 'token') == token
end

local function schedule_job(job, claimable_time)
  local queue, member = parse_job(job)
  call('ZADD', format_key('queue', queue), claimable_time, member)
end

local function delete_job(job)
  local queue, member, session_id = parse_job(job)
  call('ZREM', format_key('queue', queue), member)
  call('DEL', format_key('job', job))
  call('SREM', format_key('jobs', session_id), job)
end

-- Prunes a sorted set whose scores are expiry times, and makes it expire with its last member.
local function update_set_expiry(set_key)
  if not uses_server_clock then return end
  call('ZREMRANGEBYSCORE', set_key, '-inf', now)
  local last_expiry = call('ZRANGE', set_key, -1, -1, 'WITHSCORES')[2]
  if last_expiry == 'inf' then
    call('PERSIST', set_key)
  elseif last_expiry then
    call('PEXPIREAT', set_key, last_expiry)
  end
end

-- `ttl` is a number of milliseconds, "inf" or "deleted".
local function write_blob(session_id, name, ttl, data)
  local blob_key, index_key = format_blob_key(session_id, name), format_key('blobs', session_id)
  if ttl == 'deleted' then
    call('DEL', blob_key)
    call('ZREM', index_key, name)
  elseif ttl == 'inf' then
    call('SET', blob_key, data)
    call('ZADD', index_key, 'inf', name)
  else
    call('SET', blob_key, data)
    if uses_server_clock then call('PEXPIRE', blob_key, ttl) end
    call('ZADD', index_key, now + ttl, name)
  end
  update_set_expiry(index_key)
end

local function list_unexpired_members(set_key)
  return call('ZRANGE', set_key, now + 1, 'inf', 'BYSCORE')
end

-- Leases and heartbeats are absolute times, so they move with a clock that has stepped back.
local function follow_clock()
  local elapsed = now - (tonumber(call('GET', 'steelyard:clock')) or 0)
  if elapsed <= 0 and elapsed > -min_clock_step then return end
  call('SET', 'steelyard:clock', now)
  if elapsed > 0 then return end
  local cursor, is_shifted = '0', {}
  repeat
    local page = call('SCAN', cursor, 'MATCH', 'steelyard:*', 'COUNT', 1000, 'TYPE', 'zset')
    cursor = page[1]
    for _, key in ipairs(page[2]) do
      local kind = string.match(key, '^steelyard:(%a+):')
      if (kind == 'queue' or kind == 'members') and not is_shifted[key] then
        is_shifted[key] = true
        for _, member in ipairs(call('ZRANGE', key, 0, -1)) do call('ZINCRBY', key, elapsed, member) end
      end
    end
  until cursor == '0'
end

-- A notification is optional, so an ACL without channels must not fail a write that was applied.
local function publish_change(session_id) redis.pcall('PUBLISH', 'steelyard:changes', session_id) end

local operations = {}

-- The ACL check requires a valid number of arguments, so each command is tried with more and more.
function operations.list_denied_commands()
  local denied = {}
  for _ = 1, read_argument() do
    local words, is_checked, is_allowed = {read_argument()}, false, true
    while not is_checked and #words < 6 do
      table.insert(words, 'steelyard:changes')
      is_checked, is_allowed = pcall(redis.acl_check_cmd, unpack(words))
    end
    if is_allowed == false then table.insert(denied, words[1]) end
  end
  return denied
end

function operations.commit_batch()
  local session_id, revision = read_argument(), tonumber(read_argument())
  local claimed_job, token = read_argument(), read_argument()
  if claimed_job ~= '' and not is_claimed_by(claimed_job, token) then return 'lost' end
  if call('LLEN', format_key('log', session_id)) ~= revision then return 'stale' end
  follow_clock()
  for _ = 1, read_argument() do
    local event = read_argument()
    if call('RPUSH', format_key('log', session_id), event) == 1 then
      call('ZADD', 'steelyard:sessions', 0, session_id)
    end
    call('INCRBY', format_key('size', session_id), #event)
  end
  for _ = 1, read_argument() do
    write_blob(session_id, read_argument(), read_argument(), read_argument())
  end
  for _ = 1, read_argument() do delete_job(read_argument()) end
  for _ = 1, read_argument() do
    local job = read_argument()
    if call('SADD', format_key('jobs', session_id), job) == 1 then
      schedule_job(job, now)
    else
      call('HSET', format_key('job', job), 'again', 1)
    end
  end
  publish_change(session_id)
  return 'ok'
end

function operations.list_blob_names()
  return list_unexpired_members(format_key('blobs', read_argument()))
end

function operations.get_session_size()
  local session_id = read_argument()
  local byte_count = tonumber(call('GET', format_key('size', session_id)) or 0)
  for _, name in ipairs(list_unexpired_members(format_key('blobs', session_id))) do
    byte_count = byte_count + call('STRLEN', format_blob_key(session_id, name))
  end
  return byte_count
end

function operations.delete_session()
  local session_id = read_argument()
  local index_key = format_key('blobs', session_id)
  for _, job in ipairs(call('SMEMBERS', format_key('jobs', session_id))) do delete_job(job) end
  for _, name in ipairs(call('ZRANGE', index_key, 0, -1)) do
    call('DEL', format_blob_key(session_id, name))
  end
  call('DEL', index_key, format_key('log', session_id), format_key('size', session_id))
  publish_change(session_id)
  return call('ZREM', 'steelyard:sessions', session_id)
end

function operations.claim_jobs()
  local queue, token = read_argument(), read_argument()
  local lease_ms, max_count = read_argument(), read_argument()
  local queue_key, claims = format_key('queue', queue), {}
  follow_clock()
  for _, member in ipairs(list_unexpired_members(queue_key)) do
    local job = queue .. ' ' .. member
    if is_claimed_by(job, token) then
      table.insert(claims, {job, call('HGET', format_key('job', job), 'attempts')})
    end
  end
  if #claims > 0 then return claims end
  local claimable, candidate_count = {}, tonumber(read_argument())
  if candidate_count == nil then
    claimable = call('ZRANGE', queue_key, '-inf', now, 'BYSCORE', 'LIMIT', 0, max_count)
  end
  for _ = 1, candidate_count or 0 do
    if #claimable == tonumber(max_count) then break end
    local _, member = parse_job(read_argument())
    local claimable_time = tonumber(call('ZSCORE', queue_key, member))
    if claimable_time and claimable_time <= now then table.insert(claimable, member) end
  end
  for _, member in ipairs(claimable) do
    local job = queue .. ' ' .. member
    schedule_job(job, now + lease_ms)
    call('HSET', format_key('job', job), 'token', token, 'again', 0)
    table.insert(claims, {job, call('HINCRBY', format_key('job', job), 'attempts', 1)})
  end
  return claims
end

function operations.list_jobs()
  local queue, statuses = read_argument(), {}
  local entries = call('ZRANGE', format_key('queue', queue), 0, -1, 'WITHSCORES')
  for index = 1, #entries, 2 do
    local job = queue .. ' ' .. entries[index]
    local fields = call('HMGET', format_key('job', job), 'attempts', 'token')
    table.insert(statuses, {job, entries[index + 1] - now, fields[1] or 0, fields[2] and 1 or 0})
  end
  return statuses
end

function operations.renew_claim()
  local job, token, lease_ms = read_argument(), read_argument(), read_argument()
  if not is_claimed_by(job, token) then return 0 end
  follow_clock()
  schedule_job(job, now + lease_ms)
  if lease_ms == '0' then call('HDEL', format_key('job', job), 'token') end
  return 1
end

function operations.finish_claim()
  local job, token = read_argument(), read_argument()
  if not is_claimed_by(job, token) then return end
  if call('HGET', format_key('job', job), 'again') ~= '1' then return delete_job(job) end
  follow_clock()
  call('DEL', format_key('job', job))
  schedule_job(job, now)
end

function operations.get_backlog()
  local queue_key = format_key('queue', read_argument())
  local oldest_time = tonumber(call('ZRANGE', queue_key, 0, 0, 'WITHSCORES')[2] or now)
  return {call('ZCOUNT', queue_key, '-inf', now), math.max(now - oldest_time, 0)}
end

function operations.record_heartbeat()
  local workers_key = format_key('members', read_argument())
  local worker_id, ttl = read_argument(), read_argument()
  follow_clock()
  call('ZADD', workers_key, now + ttl, worker_id)
  update_set_expiry(workers_key)
end

function operations.count_live_workers()
  return call('ZCOUNT', format_key('members', read_argument()), now + 1, 'inf')
end

function operations.increment_counters()
  for _ = 1, read_argument() do
    call('HINCRBYFLOAT', 'steelyard:totals', read_argument(), read_argument())
  end
end

return operations[read_argument()]()

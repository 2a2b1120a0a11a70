// The Lua that runs on the server. It restates `claims/rules.ts`, and a differential test holds it to that.
//
// A record is the string "automaticFinished redeliveryFinished retainUntil leaseUntil owner". It has no TTL,
// since the `volatile-*` policies evict keys that have one. Instead its id is in the index, a sorted set.
// A held run's score is minus the end of its lease, and any other record's is its expiry. So the scores
// below -now are the held runs, and those from -now to now are due to be swept.
//
// Each script takes a tag and a JSON request, and replies with one string: the tag, a space, then JSON.
import { FOREVER_MS } from "../../claims/backend.js";
import { DOUBT_OWNER } from "../../claims/ids.js";
import { REPLAY_WINDOW_MS } from "../../protocol/timestamp.js";
import { STEP } from "./keys.js";

const RECORD_PATTERN = "^([01]) (%d+) (%d+) (%d+) (.*)$";

const START = `
local time = redis.pcall('TIME')
if time.err then
  return redis.error_reply('NOPERM Leases run on the clock of Redis, so its user needs +time. ' .. time.err)
end
local now = time[1] * 1000 + math.floor(time[2] / 1000)
local request = cjson.decode(ARGV[2])

-- A lease that has ended can still be renewed if nobody took it, so it is kept for another minute.
local oldestLease = now - 60000

local function dueIds(index)
  local due = redis.call('ZRANGEBYSCORE', index, -oldestLease, now, 'LIMIT', 0, ${STEP})
  return #due > 0 and due
end

local function reply(result)
  return ARGV[1] .. ' ' .. cjson.encode(result)
end
`;

/** `KEYS` are the records of `request.ids`, then the index, unless that is in another slot of a cluster. */
const RECORDS = `
local ids = request.ids
local index = KEYS[#ids + 1]
local texts = redis.call('MGET', unpack(KEYS, 1, #ids))

-- Gives nil if the key holds something other than a record.
local function load(at)
  if not texts[at] then
    return { at = at, automatic = false, redelivery = 0, retainUntil = 0, leaseUntil = 0, owner = false }
  end
  local automatic, redelivery, retainUntil, leaseUntil, owner =
    string.match(texts[at], '${RECORD_PATTERN}')
  if not automatic then return nil end
  return {
    at = at,
    automatic = automatic == '1',
    redelivery = tonumber(redelivery),
    retainUntil = tonumber(retainUntil),
    leaseUntil = tonumber(leaseUntil),
    owner = leaseUntil ~= '0' and owner,
  }
end

local function expiryOf(record)
  return math.max(record.leaseUntil, record.retainUntil)
end

local function isHeldRun(record)
  return record.leaseUntil > oldestLease and record.owner ~= '${DOUBT_OWNER}'
    and string.find(ids[record.at], '^run:') ~= nil
end

local function isObsolete(record)
  return expiryOf(record) <= now and not isHeldRun(record)
end

-- Turning a number into text is costly, and the records of a batch mostly have the same times.
local known = { [0] = '0' }
local function digits(number)
  known[number] = known[number] or string.format('%d', number)
  return known[number]
end

-- Writes are gathered, so that a batch costs one command of each kind.
local toSet, toDelete, toIndex, toUnindex = {}, {}, {}, {}

local function setText(at, text)
  toSet[#toSet + 1] = KEYS[at]
  toSet[#toSet + 1] = text
end

local function setScore(at, score)
  if score >= ${FOREVER_MS} then
    toUnindex[#toUnindex + 1] = ids[at]
  else
    toIndex[#toIndex + 1] = digits(score)
    toIndex[#toIndex + 1] = ids[at]
  end
end

local function addToIndex(record)
  setScore(record.at, isHeldRun(record) and -record.leaseUntil or expiryOf(record))
end

local function delete(record)
  toDelete[#toDelete + 1] = KEYS[record.at]
  toUnindex[#toUnindex + 1] = ids[record.at]
end

-- With no index at hand, its changes go into the result for the client to make.
local function writeAndReply(result)
  if index and #toIndex > 0 then redis.call('ZADD', index, unpack(toIndex)) end
  if #toSet > 0 then redis.call('MSET', unpack(toSet)) end
  if #toDelete > 0 then redis.call('DEL', unpack(toDelete)) end
  if index and #toUnindex > 0 then redis.call('ZREM', index, unpack(toUnindex)) end

  if not index and #toIndex > 0 then result.toIndex = toIndex end
  if not index and #toUnindex > 0 then result.toUnindex = toUnindex end
  return reply(result)
end

-- A full server refuses to grow only until a script has written something, and it allows PERSIST.
local function allowWritesWhenFull()
  redis.call('PERSIST', KEYS[1])
end
`;

const RULES = `
local function forgetIfExpired(record)
  if expiryOf(record) > now then return end
  record.automatic, record.redelivery, record.retainUntil = false, 0, 0
  record.owner, record.leaseUntil = false, 0
end

local function isFinished(record, attempt, strict)
  if strict then return record.automatic or record.redelivery > 0 end
  if attempt > 0 then return record.redelivery >= attempt end
  return record.automatic
end

local rules = {}

function rules.claim(record, owner, leaseMs, attempt, strict)
  forgetIfExpired(record)
  if isFinished(record, attempt, strict) then return 'finished' end
  if record.leaseUntil > now and record.owner ~= owner then return 'busy' end
  record.owner, record.leaseUntil = owner, math.max(record.leaseUntil, now + leaseMs)
  record.changed = true
  return 'claimed'
end

function rules.renew(record, owner, leaseMs)
  if record.owner ~= owner then return 'refused' end
  record.leaseUntil = math.max(record.leaseUntil, now + leaseMs)
  record.changed = true
  return 'renewed'
end

function rules.release(record, owner)
  if record.owner ~= owner then return 'done' end
  record.owner, record.leaseUntil = false, 0
  record.changed = true
  return 'done'
end

function rules.finish(record, owner, retainMs, attempt)
  forgetIfExpired(record)
  record.automatic = record.automatic or attempt == 0
  record.redelivery = math.max(record.redelivery, attempt)
  record.retainUntil = math.max(record.retainUntil, now + retainMs)
  record.changed = true
  return rules.release(record, owner)
end

-- The delivery comes first, and the run is touched only if that was not refused.
local function applyPair(operation, delivery, run, owner, ms, attempt, strict)
  local answer = rules[operation](delivery, owner, ${REPLAY_WINDOW_MS}, 0, false)
  if answer == 'busy' or answer == 'finished' then return 'delivery_' .. answer end

  answer = rules[operation](run, owner, ms, attempt, strict)
  if answer == 'finished' then rules.finish(delivery, owner, ${REPLAY_WINDOW_MS}, 0) end
  if answer == 'busy' then rules.release(delivery, owner) end
  return answer
end
`;

/** What the rules come to for the two pairs of an ordinary callback. Skipping the rest halves their cost. */
const SHORTCUTS = `
local function claimIfNew(run, delivery, owner, leaseMs)
  if texts[run] or texts[delivery] then return nil end
  setText(run, '0 0 0 ' .. digits(now + leaseMs) .. ' ' .. owner)
  setScore(run, -(now + leaseMs))
  setText(delivery, '0 0 0 ' .. digits(now + ${REPLAY_WINDOW_MS}) .. ' ' .. owner)
  setScore(delivery, now + ${REPLAY_WINDOW_MS})
  return 'claimed'
end

local function holdsOnlyLeaseOf(at, owner)
  return texts[at] and string.match(texts[at], '^0 0 0 %d+ (.*)$') == owner
end

-- The delivery's score is left a little early, which a sweep allows for.
local function finishIfFirst(run, delivery, owner, retainMs)
  if not holdsOnlyLeaseOf(run, owner) or not holdsOnlyLeaseOf(delivery, owner) then return nil end
  setText(run, '1 0 ' .. digits(now + retainMs) .. ' 0 ')
  setScore(run, now + retainMs)
  setText(delivery, '1 0 ' .. digits(now + ${REPLAY_WINDOW_MS}) .. ' 0 ')
  return 'done'
end
`;

/** Applies `request.calls`. Each takes the next record, and a pair the next two. */
export const APPLY = `${START}${RECORDS}${RULES}${SHORTCUTS}
local function evictingPolicy()
  local info = redis.pcall('INFO', 'memory')
  if type(info) ~= 'string' or string.find(info, '\\nmaxmemory:0\\r', 1, true) then return nil end
  return string.match(info, '\\nmaxmemory_policy:(allkeys%S+)')
end

local function save(record)
  -- Release 0.1 gave each record a TTL, which writing it again takes away.
  if not record.changed and not (texts[record.at] and redis.call('PTTL', KEYS[record.at]) > 0) then return end
  if isObsolete(record) then
    if texts[record.at] then delete(record) end
    return
  end
  setText(record.at, (record.automatic and '1 ' or '0 ') .. digits(record.redelivery) .. ' ' ..
    digits(record.retainUntil) .. ' ' .. digits(record.leaseUntil) .. ' ' .. (record.owner or ''))
  addToIndex(record)
end

local function apply(at, operation, owner, ms, attempt, strict, isPair)
  local record, delivery = load(at), isPair and load(at + 1)
  if not record or (isPair and not delivery) then return 'not_a_record' end

  local answer
  if isPair then
    answer = applyPair(operation, delivery, record, owner, ms, attempt, strict)
    save(delivery)
  else
    answer = rules[operation](record, owner, ms, attempt, strict)
  end
  save(record)
  return answer == 'busy' and 'busy ' .. record.owner or answer
end

local policy = request.checkEviction and evictingPolicy()
if policy then
  return redis.error_reply('ERR Redis may forget finished work, as its maxmemory-policy is ' .. policy ..
    '. Use noeviction or a volatile-* policy, or accept repeats with allowEviction: true.')
end
-- A full server takes no new work, but what ran must be recorded.
if not request.startsWork then allowWritesWhenFull() end

local answers, at = {}, 1
for position, call in ipairs(request.calls) do
  local operation, owner, ms, attempt, strict, isPair = unpack(call)
  local answer
  if isPair and operation == 'claim' then answer = claimIfNew(at, at + 1, owner, ms) end
  if isPair and operation == 'finish' and attempt == 0 then answer = finishIfFirst(at, at + 1, owner, ms) end
  answers[position] = answer or apply(at, operation, owner, ms, attempt, strict, isPair)
  at = at + (isPair and 2 or 1)
end
return writeAndReply({ answers = answers, due = request.listDue and dueIds(index) })
`;

/** Deletes the records that are obsolete, and leaves each of the others indexed and without a TTL. */
export const SWEEP = `${START}${RECORDS}
allowWritesWhenFull()
for at, id in ipairs(ids) do
  local record = load(at)
  if not record then
    toUnindex[#toUnindex + 1] = id
  elseif isObsolete(record) then
    delete(record)
  else
    redis.call('PERSIST', KEYS[at])
    addToIndex(record)
  end
end
return writeAndReply({ swept = true })
`;

/** Gives the text of each record in `KEYS`, empty if there is none. As a script, it goes to the primary. */
export const READ = `${START}
local texts = redis.call('MGET', unpack(KEYS))
for at, text in ipairs(texts) do
  if not text or not string.find(text, '${RECORD_PATTERN}') then texts[at] = '' end
end
return reply({ now = now, texts = texts })
`;

/** Gives the ids in the index `KEYS[1]` that are held, or a step's worth of those that are due. */
export const LIST = `${START}
if request.which == 'due' then return reply({ ids = dueIds(KEYS[1]) }) end
local held = redis.call('ZRANGEBYSCORE', KEYS[1], '-inf', -now)
return reply({ ids = #held > 0 and held })
`;

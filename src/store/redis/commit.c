// Writes to the shards in Redis: commits, and the bits of a simplehash bitmap.
//
// A commit is one script that checks a shard and then writes the bytes it is given. Scripts never
// roll back, so its steps are in an order in which any first few leave the filter whole: new parts
// and patches, then the head, then deletions.
#include "store/redis/parts.h"

// A large value goes to a stage first: a key of its own, which the script only renames, and which
// expires if it never does. It goes in pieces, so that no request is refused or takes long.
#define STAGE_LIFE_SECONDS "60"
#define PIECE_SIZE (8 * MIB)

// What is not staged is copied into the pipeline, which is sent once it holds this much.
#define MOST_COPIED_SIZE (2 * MIB)

// Keeps a script well under 50 ms.
#define MOST_BITS_PER_SCRIPT 28672

// A smaller value costs the server less as an argument of the script than in a stage.
#define MIN_STAGED_SIZE (2 * KIB)

// What a write does to its part, as a letter for the script.
enum write_kind {
    WRITE_DELETES = 'D',
    WRITE_IS_WHOLE = 'W',
    WRITE_IS_STAGED = 'S',
    WRITE_PATCHES = 'P',      // a part that exists
    WRITE_MAKES_BITMAP = 'B', // if one is there already, it is the user's and keeps its bits
};

// KEYS: the head, each write's part, and the stages. ARGV: the stamp now ('0' for none), the new
// stamp, 1 if it is essential (see LUA_PASS_FULL_MEMORY), the head, the writes' kinds, and for each
// write its whole value, or else its size, offset and bytes. So 1,300 writes stay within 3,999
// words. Returns -1 when done, 0 on a conflict, -2 if a stage is lost, or the number of a damaged
// write. A repeat of a commit that is done writes its stamp again, for WAIT to have something to
// cover.
static const char commit_script[] =
    "local call, try, head, count = redis.call, redis.pcall, KEYS[1], #ARGV[5]\n"
    "local function each(kinds) return ARGV[5]:gmatch('()[' .. kinds .. ']') end\n"
    "local function size(n) return (struct.unpack('<I4', ARGV[5 + n])) end\n"
    "local function stop(reply)\n"
    "  for i = count + 2, #KEYS do call('DEL', KEYS[i]) end\n"
    "  return reply\n"
    "end\n"
    "local stamp = try('HGET', head, 'stamp') or '0'\n"
    "if stamp == ARGV[2] then\n"
    "  call('HDEL', head, '') call('HSET', head, 'stamp', stamp) return stop(-1)\n"
    "end\n"
    "if stamp ~= ARGV[1] then return stop(0) end\n"
    "for n in each('P') do if try('STRLEN', KEYS[1 + n]) ~= size(n) then return stop(n) end end\n"
    "local stages, last = {}, count + 1\n"
    "for n in each('S') do\n"
    "  last = last + 1 stages[n] = KEYS[last]\n"
    "  if try('STRLEN', stages[n]) ~= size(n) then return stop(-2) end\n"
    "end\n"
    "local first = ARGV[3] == '1' and try('HDEL', head, '') or try('HSET', head, 'stamp', stamp)\n"
    "if type(first) == 'table' then return stop(first) end\n"
    "for n in each('S') do\n"
    "  if try('PERSIST', stages[n]) ~= 1 then return stop(-2) end\n"
    "  call('RENAME', stages[n], KEYS[1 + n])\n"
    "end\n"
    "local function delete(kinds)\n"
    "  local keys = {}\n"
    "  for n in each(kinds) do keys[#keys + 1] = KEYS[1 + n] end\n"
    "  if #keys > 0 then call('DEL', unpack(keys)) end\n"
    "end\n"
    "delete('W')\n"
    "for n in each('W') do call('APPEND', KEYS[1 + n], ARGV[5 + n]) end\n"
    "for n in each('PB') do\n"
    "  local part, offset = KEYS[1 + n], struct.unpack('<I4', ARGV[5 + n], 5)\n"
    "  if call('STRLEN', part) < size(n) then call('SETRANGE', part, size(n) - 1, '\\0') end\n"
    "  if #ARGV[5 + n] > 8 then call('SETRANGE', part, offset, ARGV[5 + n]:sub(9)) end\n"
    "end\n"
    "call('HSET', head, 'stamp', ARGV[2], 'head', ARGV[4])\n"
    "delete('D')\n"
    "return -1\n";

// A server that is out of memory refuses a stage, but not a script that has begun to write.
static enum write_kind kind_of(const struct redis_store *redis, const struct commit *commit,
                               const struct write *write) {
    if (write->size == 0) {
        return WRITE_DELETES;
    }
    if (!write->is_new) {
        return WRITE_PATCHES;
    }
    if (write->part == PART_BITMAP) {
        return WRITE_MAKES_BITMAP;
    }
    bool may_stage = write->size > PIECE_SIZE || !(commit->is_essential || redis->avoids_staging);
    return may_stage && write->size >= MIN_STAGED_SIZE ? WRITE_IS_STAGED : WRITE_IS_WHOLE;
}

static const char *stage_key(struct redis_store *redis, const struct commit *commit,
                             const struct write *write) {
    return key_of_stage(&redis->keys, &redis->settings, commit->shard,
                        commit->commit_id + write->part);
}

// Pieces are appended so that a lost one shows in the size.
static void queue_stage(struct redis_store *redis, const char *key, struct span value) {
    for (size_t done = 0; done < value.size; done += PIECE_SIZE) {
        redis_queue(redis, done ? WORDS("APPEND", key) : WORDS("SETEX", key, STAGE_LIFE_SECONDS));
        pipeline_payload(&redis->pipeline,
                         (struct span){value.data + done, MIN(value.size - done, PIECE_SIZE)});
    }
}

static void add_patch(struct pipeline *pipeline, const struct write *write, bool is_staged) {
    struct buffer packed = {0};
    put_u32(&packed, (uint32_t)write->size);
    put_u32(&packed, (uint32_t)write->offset);
    buffer_append(&packed, write->bytes.data, is_staged ? 0 : write->bytes.size);
    pipeline_bytes(pipeline, buffer_span(&packed));
    buffer_free(&packed);
}

static void queue_commit(struct redis_store *redis, const struct commit *commit) {
    struct pipeline *pipeline = &redis->pipeline;
    const struct write *writes = commit->writes;
    char *kinds = allocate(commit->write_count, 1);
    size_t key_count = 1 + commit->write_count;
    for (size_t i = 0; i < commit->write_count; i++) {
        kinds[i] = (char)kind_of(redis, commit, &writes[i]);
        if (kinds[i] == WRITE_IS_STAGED) {
            queue_stage(redis, stage_key(redis, commit, &writes[i]), writes[i].bytes);
            key_count++;
        }
    }
    redis_queue_script(redis, commit_script, key_count,
                       key_of_head(&redis->keys, &redis->settings, commit->shard));
    for (size_t i = 0; i < commit->write_count; i++) {
        pipeline_text(pipeline,
                      key_of_part(&redis->keys, &redis->settings, commit->shard, writes[i].part));
    }
    for (size_t i = 0; i < commit->write_count; i++) {
        if (kinds[i] == WRITE_IS_STAGED) {
            pipeline_text(pipeline, stage_key(redis, commit, &writes[i]));
        }
    }
    pipeline_number(pipeline, commit->stamp);
    pipeline_number(pipeline, commit->commit_id);
    pipeline_number(pipeline, commit->is_essential);
    pipeline_bytes(pipeline, commit->head);
    pipeline_bytes(pipeline, (struct span){kinds, commit->write_count});
    for (size_t i = 0; i < commit->write_count; i++) {
        if (kinds[i] == WRITE_IS_WHOLE) {
            pipeline_bytes(pipeline, writes[i].bytes);
        } else {
            add_patch(pipeline, &writes[i], kinds[i] == WRITE_IS_STAGED);
        }
    }
    free(kinds);
}

// Reads the replies to a commit, whose commands in the pipeline are from `first` to `script`. The
// script can miss a stage while their slot migrates, or if the user may not PERSIST it.
static bool take_outcome(struct redis_store *redis, struct commit *commit, size_t first,
                         size_t script, bool *has_lost_stage, struct error *error) {
    if (!pipeline_at(&redis->pipeline, script)->is_answered) {
        return true;
    }
    if (!redis_expect(redis, script, REDIS_REPLY_INTEGER, error)) {
        return false;
    }
    long long place = redis_reply(redis, script)->integer;
    if (place == -1) {
        commit->is_done = true;
        commit->stamp = commit->commit_id;
    }
    if (place > 0 && (size_t)place <= commit->write_count) {
        return fail_part_damaged(error, &redis->settings, commit->shard,
                                 commit->writes[place - 1].part);
    }
    if (place == -1 || place == 0) {
        return true;
    }
    for (size_t i = first; i < script; i++) {
        if (reply_is(redis_reply(redis, i), REDIS_REPLY_ERROR)) {
            return redis_unexpected(redis->client, pipeline_at(&redis->pipeline, i), error);
        }
    }
    *has_lost_stage = true;
    return true;
}

// Sends the commits that are not done, as many on each trip as the pipeline may hold.
static bool send_commits(struct redis_store *redis, struct commit *commits, size_t count,
                         bool *has_lost_stage, struct error *error) {
    size_t *ends = allocate(count, sizeof *ends); // of each one's commands in the pipeline
    bool ok = true;
    *has_lost_stage = false;
    for (size_t first = 0, next = 0; ok && first < count; first = next) {
        struct pipeline *pipeline = redis_start(redis);
        for (; next < count && pipeline->wire.size < MOST_COPIED_SIZE; next++) {
            if (!commits[next].is_done) {
                queue_commit(redis, &commits[next]);
            }
            ends[next] = pipeline_count(pipeline);
        }
        ok = redis_send_watched(redis, error);
        // Even after a failure, those that were answered must be known to be done.
        for (size_t i = first; i < next; i++) {
            struct error later;
            ok &= commits[i].is_done ||
                  take_outcome(redis, &commits[i], i == first ? 0 : ends[i - 1], ends[i] - 1,
                               has_lost_stage, ok ? error : &later);
        }
        redis_pace(redis, ok ? pipeline->wire.size + pipeline->payload_size : 0);
    }
    free(ends);
    return ok;
}

bool redis_commit(struct store *store, struct commit *commits, size_t count, struct error *error) {
    struct redis_store *redis = as_redis(store);
    bool has_lost_stage;
    bool ok = send_commits(redis, commits, count, &has_lost_stage, error);
    if (ok && has_lost_stage) {
        redis->avoids_staging = true;
        ok = send_commits(redis, commits, count, &has_lost_stage, error);
    }
    if (ok && has_lost_stage) {
        ok = fail_as(error, ERROR_TRANSIENT,
                     "a large value cannot be put in place in %s; this user needs PERSIST",
                     store->description);
    }
    redis->avoids_staging = !ok;
    return ok;
}

// KEYS: the bitmap, a head. ARGV: the bitmap's size, offsets as text. Returns 0 for a wrong size.
static const char bits_script[] =
    "if redis.pcall('STRLEN', KEYS[1]) ~= tonumber(ARGV[1]) then return 0 end\n" //
    LUA_PASS_FULL_MEMORY("KEYS[2]")                                              //
    "local words, n = {}, 0\n"
    "for offset in string.gmatch(ARGV[2], '%d+') do\n"
    "  words[n + 1], words[n + 2], words[n + 3], words[n + 4] = 'SET', 'u1', offset, '1'\n"
    "  n = n + 4\n"
    "  if n == 1000 then redis.call('BITFIELD', KEYS[1], unpack(words)) n = 0 end\n"
    "end\n"
    "if n > 0 then redis.call('BITFIELD', KEYS[1], unpack(words, 1, n)) end\n"
    "return 1\n";

bool redis_set_bits(struct store *store, const uint32_t *offsets, size_t count,
                    struct error *error) {
    struct redis_store *redis = as_redis(store);
    struct buffer text = {0};
    bool ok = true;
    for (size_t first = 0; ok && first < count; first += MOST_BITS_PER_SCRIPT) {
        text.size = 0;
        for (size_t i = first; i < MIN(count, first + MOST_BITS_PER_SCRIPT); i++) {
            append_decimal(&text, "", offsets[i], " ");
        }
        struct pipeline *pipeline = redis_start(redis);
        redis_queue_script(redis, bits_script, 2, redis->keys.name);
        pipeline_text(pipeline, key_of_head(&redis->keys, &redis->settings, 0));
        pipeline_number(pipeline, bitmap_size(&redis->settings));
        pipeline_payload(pipeline, buffer_span(&text));
        ok = redis_send(redis, error) && redis_expect(redis, 0, REDIS_REPLY_INTEGER, error);
        if (ok && redis_reply(redis, 0)->integer == 0) {
            ok = fail_part_damaged(error, &redis->settings, 0, PART_BITMAP);
        }
    }
    buffer_free(&text);
    return ok;
}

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

// KEYS: the head; for each write, its part and its stage, or the part again. ARGV: the stamp now
// ('0' for none), the new stamp, 1 if it is essential (see LUA_PASS_FULL_MEMORY), the head; for
// each write, its kind_of(), its size and its patches.
// Returns -1 when done, 0 on a conflict, or the place among the keys of one that cannot be used.
// A repeat of a commit that is done writes its stamp again, for WAIT to have something to cover.
static const char commit_script[] =
    "local call, try, head, writes = redis.call, redis.pcall, KEYS[1], {}\n"
    "for n = 1, (#KEYS - 1) / 2 do\n"
    "  writes[n] = {part = KEYS[2 * n], stage = KEYS[2 * n + 1], kind = ARGV[3 * n + 2],\n"
    "               size = tonumber(ARGV[3 * n + 3]), patches = ARGV[3 * n + 4]}\n"
    "end\n"
    "local function stop(reply)\n"
    "  for _, w in ipairs(writes) do if w.stage ~= w.part then call('DEL', w.stage) end end\n"
    "  return reply\n"
    "end\n"
    "local stamp = try('HGET', head, 'stamp') or '0'\n"
    "if stamp == ARGV[2] then\n"
    "  call('HDEL', head, '') call('HSET', head, 'stamp', stamp) return stop(-1)\n"
    "end\n"
    "if stamp ~= ARGV[1] then return stop(0) end\n"
    "for n, w in ipairs(writes) do\n"
    "  if w.kind == 'old' and try('STRLEN', w.part) ~= w.size then return stop(2 * n) end\n"
    "  if w.stage ~= w.part and try('STRLEN', w.stage) ~= w.size then return stop(2 * n + 1) end\n"
    "end\n"
    "local first = ARGV[3] == '1' and try('HDEL', head, '') or try('HSET', head, 'stamp', stamp)\n"
    "if type(first) == 'table' then return stop(first) end\n"
    "for n, w in ipairs(writes) do\n"
    "  if w.stage ~= w.part then\n"
    "    if try('PERSIST', w.stage) ~= 1 then return stop(2 * n + 1) end\n"
    "    call('RENAME', w.stage, w.part)\n"
    "  elseif w.kind ~= 'deleted' then\n"
    "    if w.kind == 'new' then call('DEL', w.part) end\n"
    "    if w.kind ~= 'old' and call('STRLEN', w.part) < w.size then\n"
    "      call('SETRANGE', w.part, w.size - 1, '\\0')\n"
    "    end\n"
    "    local at = 1\n"
    "    while at <= #w.patches do\n"
    "      local offset, bytes, after = struct.unpack('<sI4c0', w.patches, at)\n"
    "      call('SETRANGE', w.part, offset, bytes) at = after\n"
    "    end\n"
    "  end\n"
    "end\n"
    "call('HSET', head, 'stamp', ARGV[2], 'head', ARGV[4])\n"
    "for _, w in ipairs(writes) do if w.kind == 'deleted' then call('DEL', w.part) end end\n"
    "return -1\n";

// The key of a new part may be left over from a commit that was cut off, and is cleared. But a
// bitmap that is there already is the user's, and keeps its bits.
static const char *kind_of(const struct write *write) {
    if (write->size == 0) {
        return "deleted";
    }
    if (write->is_new) {
        return write->part == PART_BITMAP ? "bitmap" : "new";
    }
    return "old";
}

static bool is_staged(const struct redis_store *redis, const struct commit *commit,
                      const struct write *write) {
    bool is_whole = write->patch_count == 1 && write->patches[0].bytes.size == write->size &&
                    write->part != PART_BITMAP;
    bool may_stage = write->size > PIECE_SIZE || !(commit->is_essential || redis->avoids_staging);
    return is_whole && may_stage && write->size >= MIN_UNSCRIPTED_SIZE;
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

// Offsets go as text, each with a NUL, which saves Lua the slow work of formatting numbers.
static void add_patches(struct pipeline *pipeline, const struct patch *patches, size_t count) {
    struct buffer packed = {0};
    for (size_t i = 0; i < count; i++) {
        append_decimal(&packed, "", patches[i].offset, "");
        packed.size++;
        put_u32(&packed, (uint32_t)patches[i].bytes.size);
        buffer_append(&packed, patches[i].bytes.data, patches[i].bytes.size);
    }
    pipeline_bytes(pipeline, buffer_span(&packed));
    buffer_free(&packed);
}

static void queue_commit(struct redis_store *redis, const struct commit *commit) {
    struct pipeline *pipeline = &redis->pipeline;
    const struct write *end = commit->writes + commit->write_count;
    for (const struct write *write = commit->writes; write < end; write++) {
        if (is_staged(redis, commit, write)) {
            queue_stage(redis, stage_key(redis, commit, write), write->patches[0].bytes);
        }
    }
    redis_queue_script(redis, commit_script, 1 + 2 * commit->write_count,
                       key_of_head(&redis->keys, &redis->settings, commit->shard));
    for (const struct write *write = commit->writes; write < end; write++) {
        const char *key = key_of_part(&redis->keys, &redis->settings, commit->shard, write->part);
        pipeline_text(pipeline, key);
        pipeline_text(pipeline,
                      is_staged(redis, commit, write) ? stage_key(redis, commit, write) : key);
    }
    pipeline_number(pipeline, commit->stamp);
    pipeline_number(pipeline, commit->commit_id);
    pipeline_number(pipeline, commit->is_essential);
    pipeline_bytes(pipeline, commit->head);
    for (const struct write *write = commit->writes; write < end; write++) {
        pipeline_text(pipeline, kind_of(write));
        pipeline_number(pipeline, write->size);
        add_patches(pipeline, write->patches,
                    is_staged(redis, commit, write) ? 0 : write->patch_count);
    }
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
    if (place < 2) {
        return true;
    }
    if (place % 2 == 0 && (size_t)place / 2 <= commit->write_count) {
        return fail_part_damaged(error, &redis->settings, commit->shard,
                                 commit->writes[place / 2 - 1].part);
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

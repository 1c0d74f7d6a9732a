// A commit in Redis: one script that checks a shard and then writes the bytes it is given. Scripts
// never roll back, so its steps are in an order in which any first few leave the filter whole:
// new parts and patches, then the head, then deletions.
#include "base/memory.h"
#include "bloom/simplehash.h"
#include "store/redis/parts.h"

#include <stdio.h>
#include <stdlib.h>
#include <sys/param.h>

// A large value goes to a key of its own first, which the script only renames, and which expires
// if it never does. It goes in pieces, so that no request is refused and no command takes long.
#define STAGE_LIFE_SECONDS "60"
#define PIECE_SIZE (8 * MIB)

// What is not staged is copied into the pipeline, which is sent once it holds this much.
#define MOST_COPIED_SIZE (2 * MIB)

// KEYS: the head; a part for each write; the stages. ARGV: the stamp now ('0' for none), the new
// stamp, 1 if it is essential (see LUA_PASS_FULL_MEMORY), the place of the first stage among the
// keys, the size of each later key ('' for any), then a kind, a key's place and data for each step.
// Returns -1 when done, 0 on a conflict, or the place of a key that cannot be used.
// A repeat of a commit that is done writes its stamp again, for WAIT to have something to cover.
static const struct script commit_script = {
    "local call, head = redis.call, KEYS[1]\n"
    "local function stop(reply)\n"
    "  for i = tonumber(ARGV[4]), #KEYS do call('DEL', KEYS[i]) end\n"
    "  return reply\n"
    "end\n"
    "local stamp = redis.pcall('HGET', head, 'stamp') or '0'\n"
    "if stamp == ARGV[2] then call('HDEL', head, '') call('HSET', head, 'stamp', stamp) return "
    "stop(-1) end\n"
    "if stamp ~= ARGV[1] then return stop(0) end\n"
    "for i = 2, #KEYS do\n"
    "  local size = tonumber(ARGV[i + 3])\n"
    "  if size and redis.pcall('STRLEN', KEYS[i]) ~= size then return stop(i) end\n"
    "end\n"
    "local first = ARGV[3] == '1' and redis.pcall('HDEL', head, '') or\n"
    "              redis.pcall('HSET', head, 'stamp', stamp)\n"
    "if type(first) == 'table' then return stop(first) end\n"
    "for i = #KEYS + 4, #ARGV, 3 do\n"
    "  local kind, key, data, at = ARGV[i], KEYS[tonumber(ARGV[i + 1])], ARGV[i + 2], 1\n"
    "  if kind == 'RENAME' then\n"
    "    local stage = tonumber(data)\n"
    "    if redis.pcall('PERSIST', KEYS[stage]) ~= 1 then return stop(stage) end\n"
    "    call(kind, KEYS[stage], key)\n"
    "  elseif kind == 'SETRANGE' then\n"
    "    while at <= #data do\n"
    "      local offset, bytes, after = struct.unpack('<Bc0I4c0', data, at)\n"
    "      call(kind, key, offset, bytes) at = after\n"
    "    end\n"
    "  elseif kind == 'BITFIELD' then call(kind, key, 'INCRBY', 'u1', data, '0')\n"
    "  elseif kind == 'HSET' then call(kind, key, 'stamp', ARGV[2], 'head', data)\n"
    "  else call(kind, key) end\n"
    "end\n"
    "return -1\n"};

#define FIXED_ARGUMENTS 4
#define FIRST_PART_PLACE 2

// A commit on its way.
struct sending {
    struct commit *commit;
    size_t first_command;
    size_t script_command;
};

static bool is_staged(const struct redis_store *redis, const struct commit *commit,
                      const struct write *write) {
    bool is_whole = write->patch_count == 1 && write->patches[0].bytes.size == write->size &&
                    write->part != PART_BITMAP;
    bool may_stage = write->size > PIECE_SIZE || !(commit->is_essential || redis->avoids_staging);
    return is_whole && may_stage && write->size >= MIN_UNSCRIPTED_SIZE;
}

static struct redis_key stage_key(struct redis_store *redis, const struct commit *commit,
                                  const struct write *write) {
    return key_of_stage(&redis->keys, &redis->settings, commit->shard,
                        commit->commit_id + write->part);
}

// Pieces are appended so that a lost one shows in the size.
static void queue_stage(struct pipeline *pipeline, struct redis_key key, struct span value) {
    pipeline_key(pipeline, "SETEX", key, 2);
    pipeline_text(pipeline, STAGE_LIFE_SECONDS);
    pipeline_payload(pipeline, (struct span){value.data, MIN(value.size, PIECE_SIZE)});
    for (size_t done = PIECE_SIZE; done < value.size; done += PIECE_SIZE) {
        pipeline_key(pipeline, "APPEND", key, 1);
        pipeline_payload(pipeline,
                         (struct span){value.data + done, MIN(value.size - done, PIECE_SIZE)});
    }
}

// Offsets go as text, which saves Lua the slow work of formatting numbers.
static void pack_patches(const struct write *write, struct buffer *data) {
    for (const struct patch *patch = write->patches; patch < write->patches + write->patch_count;
         patch++) {
        char *offset = buffer_reserve(data, 32);
        offset[0] = (char)snprintf(offset + 1, 31, "%zu", patch->offset);
        data->size += 1 + (size_t)offset[0];
        put_u32(data, (uint32_t)patch->bytes.size);
        buffer_append(data, patch->bytes.data, patch->bytes.size);
    }
}

// With no pipeline, only counts.
static size_t add_step(struct pipeline *pipeline, const char *kind, size_t place,
                       struct span data) {
    if (pipeline) {
        pipeline_text(pipeline, kind);
        pipeline_number(pipeline, place);
        pipeline_bytes(pipeline, data);
    }
    return 1;
}

static size_t add_number_step(struct pipeline *pipeline, const char *kind, size_t place,
                              size_t number) {
    char text[24];
    snprintf(text, sizeof text, "%zu", number);
    return add_step(pipeline, kind, place, span_of(text));
}

static size_t add_unstaged_write(struct pipeline *pipeline, const struct write *write,
                                 size_t place) {
    size_t count = 0;
    // A new part's key may be left over from a commit that was cut off.
    if (write->is_new && write->part != PART_BITMAP) {
        count += add_step(pipeline, "DEL", place, span_of(""));
    }
    if (write->is_new) {
        count += add_number_step(pipeline, "BITFIELD", place, write->size * 8 - 1);
    }
    struct buffer data = {0};
    if (pipeline) {
        pack_patches(write, &data);
    }
    count += add_step(pipeline, "SETRANGE", place, buffer_span(&data));
    buffer_free(&data);
    return count;
}

static size_t add_steps(const struct redis_store *redis, struct pipeline *pipeline,
                        const struct commit *commit) {
    size_t count = 0;
    size_t stage_place = FIRST_PART_PLACE + commit->write_count;
    for (size_t i = 0; i < commit->write_count; i++) {
        if (is_staged(redis, commit, &commit->writes[i])) {
            count += add_number_step(pipeline, "RENAME", FIRST_PART_PLACE + i, stage_place++);
        } else if (commit->writes[i].size > 0) {
            count += add_unstaged_write(pipeline, &commit->writes[i], FIRST_PART_PLACE + i);
        }
    }
    count += add_step(pipeline, "HSET", 1, commit->head);
    for (size_t i = 0; i < commit->write_count; i++) {
        if (commit->writes[i].size == 0) {
            count += add_step(pipeline, "DEL", FIRST_PART_PLACE + i, span_of(""));
        }
    }
    return count;
}

static void add_keys(struct redis_store *redis, struct pipeline *pipeline,
                     const struct commit *commit) {
    const struct write *end = commit->writes + commit->write_count;
    pipeline_bytes(pipeline, key_of_head(&redis->keys, &redis->settings, commit->shard).text);
    for (const struct write *write = commit->writes; write < end; write++) {
        pipeline_bytes(
            pipeline, key_of_part(&redis->keys, &redis->settings, commit->shard, write->part).text);
    }
    for (const struct write *write = commit->writes; write < end; write++) {
        if (is_staged(redis, commit, write)) {
            pipeline_bytes(pipeline, stage_key(redis, commit, write).text);
        }
    }
}

static void add_checks(const struct redis_store *redis, struct pipeline *pipeline,
                       const struct commit *commit) {
    const struct write *end = commit->writes + commit->write_count;
    pipeline_number(pipeline, commit->stamp);
    pipeline_number(pipeline, commit->commit_id);
    pipeline_number(pipeline, commit->is_essential);
    pipeline_number(pipeline, FIRST_PART_PLACE + commit->write_count);
    for (const struct write *write = commit->writes; write < end; write++) {
        if (write->is_new || write->size == 0) {
            pipeline_text(pipeline, "");
        } else {
            pipeline_number(pipeline, write->size);
        }
    }
    for (const struct write *write = commit->writes; write < end; write++) {
        if (is_staged(redis, commit, write)) {
            pipeline_number(pipeline, write->size);
        }
    }
}

static struct sending queue_commit(struct redis_store *redis, struct pipeline *pipeline,
                                   struct commit *commit) {
    struct sending sending = {commit, pipeline_count(pipeline), 0};
    size_t key_count = commit->write_count;
    for (size_t i = 0; i < commit->write_count; i++) {
        const struct write *write = &commit->writes[i];
        if (is_staged(redis, commit, write)) {
            queue_stage(pipeline, stage_key(redis, commit, write), write->patches[0].bytes);
            key_count++;
        }
    }
    sending.script_command = pipeline_count(pipeline);
    pipeline_eval(pipeline, &commit_script,
                  key_of_head(&redis->keys, &redis->settings, commit->shard).slot, 1 + key_count,
                  FIXED_ARGUMENTS + key_count + 3 * add_steps(redis, NULL, commit));
    add_keys(redis, pipeline, commit);
    add_checks(redis, pipeline, commit);
    add_steps(redis, pipeline, commit);
    return sending;
}

// A stage goes astray while its slot migrates, and is of no use to a user who may not PERSIST.
static bool take_outcome(struct redis_store *redis, const struct pipeline *pipeline,
                         const struct sending *sending, bool *has_lost_stage, struct error *error) {
    struct commit *commit = sending->commit;
    const struct command *script = pipeline_at(pipeline, sending->script_command);
    if (!script->is_answered) {
        return true;
    }
    if (!reply_is(script->reply, REDIS_REPLY_INTEGER)) {
        return redis_unexpected(redis->client, script, error);
    }
    long long place = script->reply->integer;
    commit->is_done = place == -1;
    commit->stamp = commit->is_done ? commit->commit_id : commit->stamp;
    if (place < FIRST_PART_PLACE) {
        return true;
    }
    if ((size_t)place - FIRST_PART_PLACE < commit->write_count) {
        return fail_part_damaged(error, &redis->settings, commit->shard,
                                 commit->writes[place - FIRST_PART_PLACE].part);
    }
    for (size_t i = sending->first_command; i < sending->script_command; i++) {
        if (reply_is(pipeline_at(pipeline, i)->reply, REDIS_REPLY_ERROR)) {
            return redis_unexpected(redis->client, pipeline_at(pipeline, i), error);
        }
    }
    *has_lost_stage = true;
    return true;
}

static size_t wire_size(const struct pipeline *pipeline) {
    size_t size = pipeline->wire.size;
    for (size_t i = 0; i < pipeline_count(pipeline); i++) {
        size += pipeline_at(pipeline, i)->payload.size;
    }
    return size;
}

// Sends commits from *next on, and moves that past them.
static bool send_some(struct redis_store *redis, struct commit **next, const struct commit *end,
                      bool *has_lost_stage, struct error *error) {
    struct sending *sendings = allocate((size_t)(end - *next), sizeof *sendings);
    struct pipeline pipeline = {.needs_replicas = true};
    size_t sent_count = 0;
    for (; *next < end && pipeline.wire.size < MOST_COPIED_SIZE; ++*next) {
        if (!(*next)->is_done) {
            sendings[sent_count++] = queue_commit(redis, &pipeline, *next);
        }
    }
    bool ok = redis_run_watched(redis, &pipeline, error);
    for (size_t i = 0; i < sent_count; i++) {
        struct error later;
        ok &= take_outcome(redis, &pipeline, &sendings[i], has_lost_stage, ok ? error : &later);
    }
    redis_pace(redis, ok ? wire_size(&pipeline) : 0);
    pipeline_free(&pipeline);
    free(sendings);
    return ok;
}

static bool send_commits(struct redis_store *redis, struct commit *commits, size_t count,
                         bool *has_lost_stage, struct error *error) {
    bool ok = true;
    for (struct commit *next = commits; ok && next < commits + count;) {
        ok = send_some(redis, &next, commits + count, has_lost_stage, error);
    }
    return ok;
}

bool redis_commit(struct store *store, struct commit *commits, size_t count, struct error *error) {
    struct redis_store *redis = as_redis(store);
    bool has_lost_stage = false;
    bool ok = send_commits(redis, commits, count, &has_lost_stage, error);
    if (ok && has_lost_stage) {
        redis->avoids_staging = true;
        has_lost_stage = false;
        ok = send_commits(redis, commits, count, &has_lost_stage, error) &&
             (!has_lost_stage || fail_as(error, ERROR_TRANSIENT,
                                         "a large value cannot be put in place in %s; "
                                         "this user needs PERSIST",
                                         store->description));
    }
    redis->avoids_staging = !ok;
    return ok;
}

// Sets bits in the simplehash bitmap in Redis.

// Keeps a script well under 50 ms.
#define MOST_BITS_PER_SCRIPT 28672

// KEYS: the bitmap, a head. ARGV: the bitmap's size, offsets as text. Returns 0 for a wrong size.
static const struct script bits_script = {
    "if redis.pcall('STRLEN', KEYS[1]) ~= tonumber(ARGV[1]) then return 0 end\n" //
    LUA_PASS_FULL_MEMORY("KEYS[2]")                                              //
    "local words, n = {}, 0\n"
    "for offset in string.gmatch(ARGV[2], '%d+') do\n"
    "  words[n + 1], words[n + 2], words[n + 3], words[n + 4] = 'SET', 'u1', offset, '1'\n"
    "  n = n + 4\n"
    "  if n == 1000 then redis.call('BITFIELD', KEYS[1], unpack(words)) n = 0 end\n"
    "end\n"
    "if n > 0 then redis.call('BITFIELD', KEYS[1], unpack(words, 1, n)) end\n"
    "return 1\n"};

bool redis_set_bits(struct store *store, const uint32_t *offsets, size_t count,
                    struct error *error) {
    struct redis_store *redis = as_redis(store);
    struct pipeline *pipeline = &redis->pipeline;
    struct buffer text = {0};
    bool ok = true;
    for (size_t first = 0; ok && first < count; first += MOST_BITS_PER_SCRIPT) {
        text.size = 0;
        for (size_t i = first; i < MIN(count, first + MOST_BITS_PER_SCRIPT); i++) {
            buffer_printf(&text, "%u ", offsets[i]);
        }
        pipeline_clear(pipeline);
        pipeline->needs_replicas = true;
        pipeline_eval(pipeline, &bits_script, key_of_name(&redis->keys).slot, 2, 2);
        pipeline_bytes(pipeline, key_of_name(&redis->keys).text);
        pipeline_bytes(pipeline, key_of_head(&redis->keys, &redis->settings, 0).text);
        pipeline_number(pipeline, simplehash_size(&redis->settings));
        pipeline_payload(pipeline, buffer_span(&text));
        const struct command *command = pipeline_at(pipeline, 0);
        ok = redis_run(redis->client, pipeline, error) &&
             (reply_is(command->reply, REDIS_REPLY_INTEGER) ||
              redis_unexpected(redis->client, command, error)) &&
             (command->reply->integer == 1 ||
              fail_part_damaged(error, &redis->settings, 0, PART_BITMAP));
    }
    buffer_free(&text);
    return ok;
}

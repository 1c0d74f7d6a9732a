// A commit in Redis: one script that checks a shard and then writes the bytes it is given.
#include "store/redis_parts.h"

#include "base/codec.h"
#include "base/memory.h"

#include <stdio.h>
#include <stdlib.h>
#include <sys/param.h>

// Lua copies and hashes every argument, at a tenth of the speed of SET. So a large value goes to
// a key of its own first, which the script only renames, and which expires if it never does.
#define MIN_STAGED_SIZE (16 * KIB)
#define STAGE_LIFE_SECONDS "60"

// KEYS: the head, the parts, the stages. ARGV: the stamp now ('0' for none), the new stamp, the
// head, the first command, the place of the first stage among the keys, the size of each later key
// ('' for any), then a kind, a key's place and data for each write.
// Returns -1 when done, 0 on a conflict, or the place of a key that has the wrong size.
// Redis refuses only a script's first write when memory is full, and never an HDEL.
static const char commit_script[] =
    "local call, head = redis.call, KEYS[1]\n"
    "local function stop(reply)\n"
    "  for i = tonumber(ARGV[5]), #KEYS do call('DEL', KEYS[i]) end\n"
    "  return reply\n"
    "end\n"
    "if (redis.pcall('HGET', head, 'stamp') or '0') ~= ARGV[1] then return stop(0) end\n"
    "for i = 2, #KEYS do\n"
    "  local size = tonumber(ARGV[i + 4])\n"
    "  if size and redis.pcall('STRLEN', KEYS[i]) ~= size then return stop(i) end\n"
    "end\n"
    "local first = redis.pcall(ARGV[4], head, 'holder', '')\n"
    "if type(first) == 'table' then return stop(first) end\n"
    "for i = #KEYS + 5, #ARGV, 3 do\n"
    "  local kind, key, data, at = ARGV[i], KEYS[tonumber(ARGV[i + 1])], ARGV[i + 2], 1\n"
    "  if kind == 'RENAME' then\n"
    "    call(kind, KEYS[tonumber(data)], key) call('PERSIST', key)\n"
    "  elseif kind == 'SETRANGE' then\n"
    "    while at <= #data do\n"
    "      local offset, bytes, after = struct.unpack('<Bc0I4c0', data, at)\n"
    "      call(kind, key, offset, bytes) at = after\n"
    "    end\n"
    "  elseif kind == 'BITFIELD' then\n"
    "    local words, n = {}, 0\n"
    "    for offset in string.gmatch(data, '%d+') do\n"
    "      words[n + 1], words[n + 2], words[n + 3], words[n + 4] = 'SET', 'u1', offset, '1'\n"
    "      n = n + 4\n"
    "      if n == 1000 then call(kind, key, unpack(words)) n = 0 end\n"
    "    end\n"
    "    if n > 0 then call(kind, key, unpack(words, 1, n)) end\n"
    "  elseif kind == 'INCRBY' then call('BITFIELD', key, kind, 'u1', data, '0')\n"
    "  elseif kind == 'DEL' then call(kind, key)\n"
    "  else call(kind, key, data) end\n"
    "end\n"
    "call('HSET', head, 'stamp', ARGV[2], 'head', ARGV[3], 'until', '0')\n"
    "return -1\n";

#define FIXED_ARGUMENTS 5
#define ANY_SIZE SIZE_MAX
#define MAX_KEYS (3 * (MAX_LAYERS + PART_FIRST_LAYER))

// A commit on its way. The keys are those after the head, so keys[0] is KEYS[2].
struct sending {
    struct commit *commit;
    uint64_t new_stamp;
    size_t first_command;
    size_t script_command;
    size_t first_stage; // among the keys
};

struct key_list {
    struct part_size keys[MAX_KEYS];
    size_t count;
};

static size_t find_key(const struct key_list *list, size_t from, uint32_t part) {
    while (from < list->count && list->keys[from].part != part) {
        from++;
    }
    return from;
}

// The part's whole new value, if the write gives one that is worth staging.
static struct span staged_value(const struct redis_store *redis, const struct commit *commit,
                                const struct write *write) {
    struct span value = write->kind == WRITE_REPLACE ? write->bytes : (struct span){0};
    for (size_t i = 0; write->kind == WRITE_PATCH && write->size == 1 && i < commit->size_count;
         i++) {
        if (commit->sizes[i].part == write->part && write->part != PART_BITMAP &&
            commit->sizes[i].size == write->patches[0].bytes.size) {
            value = write->patches[0].bytes;
        }
    }
    bool may_stage = value.size > PIECE_SIZE || !(commit->is_essential || redis->avoids_staging);
    return may_stage && value.size >= MIN_STAGED_SIZE ? value : (struct span){0};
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

static void list_keys(const struct redis_store *redis, struct sending *sending,
                      struct key_list *list) {
    const struct commit *commit = sending->commit;
    for (list->count = 0; list->count < commit->size_count; list->count++) {
        list->keys[list->count] = commit->sizes[list->count];
    }
    for (size_t i = 0; i < commit->write_count; i++) {
        if (find_key(list, 0, commit->writes[i].part) == list->count) {
            list->keys[list->count++] = (struct part_size){commit->writes[i].part, ANY_SIZE};
        }
    }
    sending->first_stage = list->count;
    for (size_t i = 0; i < commit->write_count; i++) {
        size_t size = staged_value(redis, commit, &commit->writes[i]).size;
        if (size > 0) {
            list->keys[list->count++] = (struct part_size){commit->writes[i].part, size};
        }
    }
}

// Offsets go as text, which saves Lua the slow work of formatting numbers.
static void pack_patches(const struct write *write, struct buffer *data) {
    for (const struct patch *patch = write->patches; patch < write->patches + write->size;
         patch++) {
        char *offset = buffer_reserve(data, 32);
        offset[0] = (char)snprintf(offset + 1, 31, "%zu", patch->offset);
        data->size += 1 + (size_t)offset[0];
        put_u32(data, (uint32_t)patch->bytes.size);
        buffer_append(data, patch->bytes.data, patch->bytes.size);
    }
}

static void add_step(struct pipeline *pipeline, const char *kind, size_t place, struct span data) {
    pipeline_text(pipeline, kind);
    pipeline_number(pipeline, place);
    pipeline_bytes(pipeline, data);
}

// A layer's key may be left over from a filter that lost its other keys.
static bool deletes_first(const struct write *write) {
    return write->kind == WRITE_CREATE && write->part != PART_BITMAP;
}

static void add_write(struct pipeline *pipeline, const struct write *write,
                      const struct key_list *list, size_t first_stage) {
    static const char *const kinds[] = {
        [WRITE_CREATE] = "INCRBY",  [WRITE_REPLACE] = "SET",       [WRITE_APPEND] = "APPEND",
        [WRITE_PATCH] = "SETRANGE", [WRITE_SET_BITS] = "BITFIELD", [WRITE_DELETE] = "DEL",
    };
    size_t place = find_key(list, 0, write->part) + 2;
    size_t stage = find_key(list, first_stage, write->part);
    struct buffer data = {0};
    if (stage < list->count) {
        buffer_printf(&data, "%zu", stage + 2);
    } else if (write->kind == WRITE_CREATE) {
        buffer_printf(&data, "%zu", write->size * 8 - 1);
    } else if (write->kind == WRITE_PATCH) {
        pack_patches(write, &data);
    } else if (write->kind == WRITE_SET_BITS) {
        for (size_t i = 0; i < write->size; i++) {
            buffer_printf(&data, "%u ", write->bit_offsets[i]);
        }
    }
    if (deletes_first(write)) {
        add_step(pipeline, "DEL", place, span_of(""));
    }
    add_step(pipeline, stage < list->count ? "RENAME" : kinds[write->kind], place,
             data.data ? buffer_span(&data) : write->bytes);
    buffer_free(&data);
}

static void add_keys(struct redis_store *redis, struct pipeline *pipeline,
                     const struct sending *sending, const struct key_list *list) {
    enum scheme scheme = redis->store.settings.scheme;
    uint32_t shard = sending->commit->shard;
    pipeline_bytes(pipeline, key_of_head(&redis->keys, scheme, shard).text);
    for (size_t i = 0; i < list->count; i++) {
        uint32_t part = list->keys[i].part;
        struct redis_key key =
            i < sending->first_stage
                ? key_of_part(&redis->keys, scheme, shard, part)
                : key_of_stage(&redis->keys, scheme, shard, part, sending->new_stamp);
        pipeline_bytes(pipeline, key.text);
    }
}

static void add_checks(struct pipeline *pipeline, const struct sending *sending,
                       const struct key_list *list) {
    pipeline_number(pipeline, sending->commit->stamp);
    pipeline_number(pipeline, sending->new_stamp);
    pipeline_bytes(pipeline, sending->commit->head);
    pipeline_text(pipeline, sending->commit->is_essential ? "HDEL" : "HSET");
    pipeline_number(pipeline, sending->first_stage + 2);
    for (size_t i = 0; i < list->count; i++) {
        if (list->keys[i].size == ANY_SIZE) {
            pipeline_text(pipeline, "");
        } else {
            pipeline_number(pipeline, list->keys[i].size);
        }
    }
}

static void queue_commit(struct redis_store *redis, struct pipeline *pipeline,
                         struct sending *sending) {
    const struct commit *commit = sending->commit;
    enum scheme scheme = redis->store.settings.scheme;
    struct key_list list;
    list_keys(redis, sending, &list);

    sending->first_command = pipeline_count(pipeline);
    size_t step_count = 0;
    for (size_t i = 0; i < commit->write_count; i++) {
        const struct write *write = &commit->writes[i];
        struct span value = staged_value(redis, commit, write);
        if (value.size > 0) {
            queue_stage(
                pipeline,
                key_of_stage(&redis->keys, scheme, commit->shard, write->part, sending->new_stamp),
                value);
        }
        step_count += deletes_first(write) ? 2 : 1;
    }

    sending->script_command = pipeline_count(pipeline);
    pipeline_script(pipeline, commit_script, key_of_head(&redis->keys, scheme, commit->shard).slot,
                    list.count + 1, FIXED_ARGUMENTS + list.count + 3 * step_count);
    add_keys(redis, pipeline, sending, &list);
    add_checks(pipeline, sending, &list);
    for (size_t i = 0; i < commit->write_count; i++) {
        add_write(pipeline, &commit->writes[i], &list, sending->first_stage);
    }
}

static bool take_outcome(struct redis_store *redis, const struct pipeline *pipeline,
                         const struct sending *sending, struct error *error) {
    struct commit *commit = sending->commit;
    const struct command *script = pipeline_at(pipeline, sending->script_command);
    if (!script->is_answered) {
        return true;
    }
    if (!reply_is(script->reply, REDIS_REPLY_INTEGER)) {
        return redis_unexpected(redis->client, script, error);
    }
    long long place = script->reply->integer;
    if (place == -1) {
        commit->outcome = OUTCOME_DONE;
        commit->stamp = sending->new_stamp;
        return true;
    }
    commit->outcome = OUTCOME_CONFLICT;
    if (place >= 2 && (size_t)place - 2 < commit->size_count) {
        return fail_part_damaged(error, commit->shard, commit->sizes[place - 2].part);
    }
    redis->avoids_staging |= place != 0;
    for (size_t i = sending->first_command; i < sending->script_command; i++) {
        if (reply_is(pipeline_at(pipeline, i)->reply, REDIS_REPLY_ERROR)) {
            return redis_unexpected(redis->client, pipeline_at(pipeline, i), error);
        }
    }
    return true;
}

bool redis_commit(struct store *store, struct commit *commits, size_t count, struct error *error) {
    struct redis_store *redis = as_redis(store);
    struct sending *sendings = allocate(count, sizeof *sendings);
    struct pipeline pipeline = {0};
    for (size_t i = 0; i < count; i++) {
        commits[i].outcome = OUTCOME_UNKNOWN;
        sendings[i] = (struct sending){.commit = &commits[i], .new_stamp = random_id()};
        queue_commit(redis, &pipeline, &sendings[i]);
    }
    bool ok = redis_run_watched(redis, &pipeline, error);
    // While a slot migrates, a new key lands on the other node.
    redis->avoids_staging = !ok;
    for (size_t i = 0; i < count; i++) {
        struct error later;
        ok &= take_outcome(redis, &pipeline, &sendings[i], ok ? error : &later);
    }
    pipeline_free(&pipeline);
    free(sendings);
    return ok;
}

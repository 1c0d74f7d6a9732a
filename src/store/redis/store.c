// Opens a Redis store, and reads from it.
#include "store/redis/store.h"

#include "base/clock.h"
#include "base/memory.h"
#include "store/redis/parts.h"

#include <stdio.h>
#include <stdlib.h>
#include <sys/param.h>

#define READ_PIECE_SIZE MIB

static bool take_head(struct redis_store *redis, const struct command *command,
                      struct head_read *read, struct error *error) {
    read->record.size = read->stamp = 0;
    if (!reply_is_array(command->reply, 2)) {
        return reply_is_error(command->reply, "WRONGTYPE") ||
               redis_unexpected(redis->client, command, error);
    }
    const redisReply *head = command->reply->element[0];
    const redisReply *stamp = command->reply->element[1];
    if (reply_is(head, REDIS_REPLY_STRING) && reply_is(stamp, REDIS_REPLY_STRING)) {
        buffer_append(&read->record, head->str, head->len);
        read->stamp = strtoull(stamp->str, NULL, 10);
    }
    return true;
}

static bool read_heads(struct store *store, struct head_read *reads, size_t count,
                       struct error *error) {
    struct redis_store *redis = as_redis(store);
    struct pipeline pipeline = {0};
    for (size_t i = 0; i < count; i++) {
        pipeline_key(&pipeline, "HMGET",
                     key_of_head(&redis->keys, &redis->settings, reads[i].shard), 2);
        pipeline_text(&pipeline, "head");
        pipeline_text(&pipeline, "stamp");
    }
    bool ok = redis_run_watched(redis, &pipeline, error);
    for (size_t i = 0; ok && i < count; i++) {
        ok = take_head(redis, pipeline_at(&pipeline, i), &reads[i], error);
    }
    pipeline_free(&pipeline);
    return ok;
}

void redis_queue_range(struct pipeline *pipeline, struct redis_key key, size_t offset, size_t size,
                       char *sink) {
    pipeline_key(pipeline, "GETRANGE", key, 2);
    pipeline_number(pipeline, offset);
    pipeline_number(pipeline, offset + size - 1);
    pipeline_sink(pipeline, sink, size);
}

// A key of the wrong type reads as a missing one.
bool redis_check_range(struct redis_store *redis, const struct command *command,
                       struct error *error) {
    return !command->reply || reply_is_error(command->reply, "WRONGTYPE") ||
           redis_unexpected(redis->client, command, error);
}

static void queue_range_reads(struct redis_store *redis, struct pipeline *pipeline,
                              const struct range_read *reads, size_t count) {
    struct redis_key key = {0};
    for (const struct range_read *read = reads; read < reads + count; read++) {
        if (read == reads || read->shard != read[-1].shard || read->part != read[-1].part) {
            key = key_of_part(&redis->keys, &redis->settings, read->shard, read->part);
        }
        for (size_t done = 0; done < read->size; done += READ_PIECE_SIZE) {
            redis_queue_range(pipeline, key, read->offset + done,
                              MIN(read->size - done, READ_PIECE_SIZE), read->data + done);
        }
    }
}

static bool read_ranges(struct store *store, struct range_read *reads, size_t count,
                        struct error *error) {
    struct redis_store *redis = as_redis(store);
    struct pipeline pipeline = {0};
    queue_range_reads(redis, &pipeline, reads, count);
    bool ok = redis_run(redis->client, &pipeline, error);
    for (size_t i = 0, next = 0; ok && i < count; i++) {
        reads[i].is_short = false;
        for (size_t done = 0; ok && done < reads[i].size; done += READ_PIECE_SIZE) {
            const struct command *command = pipeline_at(&pipeline, next++);
            reads[i].is_short |= command->sunk_size < command->sink_size;
            ok = redis_check_range(redis, command, error);
        }
    }
    pipeline_free(&pipeline);
    return ok;
}

static int64_t now(struct store *store) {
    return clock_steady() + as_redis(store)->clock_offset;
}

static void close_store(struct store *store) {
    keys_free(&as_redis(store)->keys);
    buffer_free(&as_redis(store)->description);
    pipeline_free(&as_redis(store)->pipeline);
    buffer_free(&as_redis(store)->stored_tail);
    free(store);
}

// Persistence is the server's job.
static const struct store_operations operations = {
    .find = redis_find,
    .begin = redis_begin,
    .change_root = redis_change_root,
    .abandon = redis_abandon,
    .drop = redis_drop,
    .read_heads = read_heads,
    .read_ranges = read_ranges,
    .commit = redis_commit,
    .exchange = redis_exchange,
    .set_bits = redis_set_bits,
    .now = now,
    .close = close_store,
    .read_config = redis_read_config,
};

struct store *redis_store_open(struct redis_client *client, const char *place, const char *name,
                               struct retry *retry) {
    struct redis_store *redis = allocate(1, sizeof *redis);
    redis->client = client;
    keys_init(&redis->keys, name);
    buffer_printf(&redis->description, "filter '%s' in Redis at %s", name, place);
    redis->clock_offset = clock_wall() - clock_steady();
    redis->store = (struct store){&operations, redis->description.data, .retry = retry};
    return &redis->store;
}

// Asks each master for the settings that endanger a filter, and for its replicas. Many refuse,
// which is no error.

// A replica that falls 256 MB behind is dropped, and starts a full resync.
#define PACED_SIZE (32 * MIB)
#define LONGEST_PACING_MS 2000
// For a server that will not tell whether it has replicas. It keeps writes to about a gigabit.
#define BLIND_PACING_MS 250

enum {
    ASK_MEMORY,
    ASK_PERSISTENCE,
    ASK_SAVE,
    QUESTION_COUNT
};

// The value after "\nNAME:" in an INFO reply, or "".
static const char *info_value(const redisReply *info, const char *label) {
    const char *found = reply_is(info, REDIS_REPLY_STRING) ? strstr(info->str, label) : NULL;
    return found ? found + strlen(label) : "";
}

static void take_answers(const struct command *answers, struct server_config *config) {
    const redisReply *memory = answers[ASK_MEMORY].reply;
    uint64_t limit = strtoull(info_value(memory, "\nmaxmemory:"), NULL, 10);
    uint64_t used = strtoull(info_value(memory, "\nused_memory:"), NULL, 10);
    config->has_limit &= limit > 0;
    config->free_size += limit > used ? limit - used : 0;

    // The volatile-* policies take only keys that expire, and a filter's never do.
    const char *policy = info_value(memory, "\nmaxmemory_policy:");
    if (span_starts_with(span_of(policy), "allkeys")) {
        snprintf(config->evicting_policy, sizeof config->evicting_policy, "%.*s",
                 (int)strcspn(policy, "\r\n"), policy);
    }

    const redisReply *save = answers[ASK_SAVE].reply;
    config->lacks_persistence |=
        *info_value(answers[ASK_PERSISTENCE].reply, "\naof_enabled:") == '0' &&
        reply_is_array(save, 2) && reply_is(save->element[1], REDIS_REPLY_STRING) &&
        save->element[1]->len == 0;
}

bool redis_read_config(struct store *store, struct server_config *config, struct error *error) {
    struct redis_client *client = as_redis(store)->client;
    struct buffer slots = {0};
    struct pipeline pipeline = {0};
    bool ok = redis_list_masters(client, &slots, error);
    for (size_t i = 0; i < slots.size / sizeof(uint16_t); i++) {
        uint16_t slot = ((uint16_t *)slots.data)[i];
        pipeline_words(&pipeline, slot, "INFO", "memory", NULL);
        pipeline_words(&pipeline, slot, "INFO", "persistence", NULL);
        pipeline_words(&pipeline, slot, "CONFIG", "GET", "save", NULL);
    }
    ok = ok && redis_run(client, &pipeline, error);
    *config = (struct server_config){.has_limit = true};
    for (size_t i = 0; ok && i < pipeline_count(&pipeline); i += QUESTION_COUNT) {
        take_answers(pipeline_at(&pipeline, i), config);
    }
    pipeline_free(&pipeline);
    buffer_free(&slots);
    return ok;
}

static unsigned count_replicas(const char *info) {
    unsigned count = 0;
    for (; (info = strstr(info, "state=online")); info++) {
        count++;
    }
    return count;
}

// A failure shows in the next operation.
void redis_pace(struct redis_store *redis, size_t size) {
    if ((redis->unpaced_size += size) < PACED_SIZE) {
        return;
    }
    redis->unpaced_size = 0;
    struct buffer slots = {0};
    struct pipeline questions = {0};
    struct pipeline waits = {0};
    struct error ignored;
    redis_list_masters(redis->client, &slots, &ignored);
    for (size_t i = 0; i < slots.size / sizeof(uint16_t); i++) {
        pipeline_words(&questions, ((uint16_t *)slots.data)[i], "INFO", "replication", NULL);
    }
    bool ok = redis_run(redis->client, &questions, &ignored);
    for (size_t i = 0; ok && i < pipeline_count(&questions); i++) {
        const struct command *question = pipeline_at(&questions, i);
        bool is_told = reply_is(question->reply, REDIS_REPLY_STRING);
        pipeline_begin(&waits, question->slot, "WAIT", 2);
        pipeline_number(&waits, is_told ? count_replicas(question->reply->str) : 1);
        pipeline_number(&waits, is_told ? LONGEST_PACING_MS : BLIND_PACING_MS);
    }
    if (ok) {
        redis_run(redis->client, &waits, &ignored);
    }
    pipeline_free(&waits);
    pipeline_free(&questions);
    buffer_free(&slots);
}

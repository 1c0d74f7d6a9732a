// One round trip of the store's pipeline, and the waits that let replicas keep up.
#include "store/redis/parts.h"

// A pipeline that has grown past this gives its memory back.
#define MOST_KEPT_SIZE MIB

// A replica that falls 256 MB behind is dropped, and starts a full resync.
#define PACED_SIZE (32 * MIB)
#define LONGEST_PACING_MS 2000
// For a server that will not tell whether it has replicas. It keeps writes to about a gigabit.
#define BLIND_PACING_MS 250

struct pipeline *redis_start(struct redis_store *redis) {
    if (redis->pipeline.wire.capacity > MOST_KEPT_SIZE) {
        pipeline_free(&redis->pipeline);
    }
    pipeline_clear(&redis->pipeline);
    return &redis->pipeline;
}

void redis_queue(struct redis_store *redis, const char *const *words) {
    pipeline_begin(&redis->pipeline, key_slot(words[1]), words);
}

// A script always goes as its source. EVALSHA would save the server very little, and can
// be denied, or find the script gone. Every script writes.
void redis_queue_script(struct redis_store *redis, const char *script, size_t key_count,
                        const char *first_key) {
    pipeline_begin(&redis->pipeline, key_slot(first_key), WORDS("EVAL", script));
    redis->pipeline.needs_replicas = true;
    pipeline_number(&redis->pipeline, key_count);
    pipeline_text(&redis->pipeline, first_key);
}

void redis_queue_range(struct redis_store *redis, const char *key, size_t offset, size_t size,
                       char *sink) {
    redis_queue(redis, WORDS("GETRANGE", key));
    pipeline_number(&redis->pipeline, offset);
    pipeline_number(&redis->pipeline, offset + size - 1);
    pipeline_sink(&redis->pipeline, sink, size);
}

bool redis_send(struct redis_store *redis, struct error *error) {
    return redis_run(redis->client, &redis->pipeline, error);
}

bool redis_expect(const struct redis_store *redis, size_t index, int type, struct error *error) {
    const struct command *command = pipeline_at(&redis->pipeline, index);
    return reply_is(command->reply, type) || redis_unexpected(redis->client, command, error);
}

bool redis_send_reads(struct redis_store *redis, struct error *error) {
    bool ok = redis_send(redis, error);
    for (size_t i = 0; ok && i < pipeline_count(&redis->pipeline); i++) {
        const struct command *command = pipeline_at(&redis->pipeline, i);
        if (command->sink && command->reply && !reply_is_error(command->reply, "WRONGTYPE")) {
            ok = redis_unexpected(redis->client, command, error);
        }
    }
    return ok;
}

static unsigned count_replicas(const char *info) {
    unsigned count = 0;
    for (; (info = strstr(info, "state=online")); info++) {
        count++;
    }
    return count;
}

void redis_pace(struct redis_store *redis, size_t size) {
    redis->unpaced_size += size;
    if (redis->unpaced_size < PACED_SIZE) {
        return;
    }
    redis->unpaced_size = 0;
    struct error ignored; // a failure shows again in the next operation
    const char *const *words = WORDS("INFO", "replication");
    if (!redis_queue_for_masters(redis->client, redis_start(redis), words, &ignored) ||
        !redis_send(redis, &ignored)) {
        return;
    }
    struct pipeline waits = {0};
    for (size_t i = 0; i < pipeline_count(&redis->pipeline); i++) {
        const struct command *question = pipeline_at(&redis->pipeline, i);
        bool is_told = reply_is(question->reply, REDIS_REPLY_STRING);
        pipeline_begin(&waits, question->slot, WORDS("WAIT"));
        pipeline_number(&waits, is_told ? count_replicas(question->reply->str) : 1);
        pipeline_number(&waits, is_told ? LONGEST_PACING_MS : BLIND_PACING_MS);
    }
    redis_run(redis->client, &waits, &ignored);
    pipeline_free(&waits);
}

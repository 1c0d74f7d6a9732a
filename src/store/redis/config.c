// Asks each master for the settings that endanger a filter, and for its replicas. Many refuse,
// which is no error.
#include "store/redis/parts.h"

#include <stdio.h>
#include <stdlib.h>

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

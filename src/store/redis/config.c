// Asks each master for the settings that endanger a filter. Many refuse, which is no error.
#include "store/redis_parts.h"

#include <stdio.h>
#include <stdlib.h>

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

static void take_answers(const struct command *answers, struct survey *survey) {
    const redisReply *memory = answers[ASK_MEMORY].reply;
    uint64_t limit = strtoull(info_value(memory, "\nmaxmemory:"), NULL, 10);
    uint64_t used = strtoull(info_value(memory, "\nused_memory:"), NULL, 10);
    survey->has_limit &= limit > 0;
    survey->free_size += limit > used ? limit - used : 0;

    // The volatile-* policies take only keys that expire, and a filter's never do.
    const char *policy = info_value(memory, "\nmaxmemory_policy:");
    if (span_starts_with(span_of(policy), "allkeys")) {
        snprintf(survey->evicting_policy, sizeof survey->evicting_policy, "%.*s",
                 (int)strcspn(policy, "\r\n"), policy);
    }

    const redisReply *save = answers[ASK_SAVE].reply;
    survey->lacks_persistence |=
        *info_value(answers[ASK_PERSISTENCE].reply, "\naof_enabled:") == '0' &&
        reply_is_array(save, 2) && reply_is(save->element[1], REDIS_REPLY_STRING) &&
        save->element[1]->len == 0;
}

bool redis_survey(struct store *store, struct survey *survey, struct error *error) {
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
    *survey = (struct survey){.has_limit = true};
    for (size_t i = 0; ok && i < pipeline_count(&pipeline); i += QUESTION_COUNT) {
        take_answers(pipeline_at(&pipeline, i), survey);
    }
    pipeline_free(&pipeline);
    buffer_free(&slots);
    return ok;
}

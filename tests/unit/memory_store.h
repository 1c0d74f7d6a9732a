// A store in memory with a clock that tests move, and a worker that drives an engine on it. Locks
// are always granted, so that only the stamps keep workers apart.
#pragma once

#include "base/clock.h"
#include "base/codec.h"
#include "base/memory.h"
#include "bloom/simplehash.h"
#include "filter/census.h"
#include "run/batch.h"

#include <assert.h>
#include <stdio.h>
#include <stdlib.h>

#define MEMORY_SHARDS 2
#define MEMORY_PARTS 256

struct memory_shard {
    uint64_t stamp;
    struct buffer head;
    struct buffer parts[MEMORY_PARTS];
};

struct memory_store {
    struct store store;
    struct memory_shard shards[MEMORY_SHARDS];
    int64_t now;
    bool is_full;
    size_t commits_until_full; // 0 for never
    bool regains_room;         // after one refusal
    size_t read_size;
    // Called before and after each piece of work. True makes the call fail there.
    bool (*interrupt)(struct memory_store *memory);
};

static inline bool memory_goes_on(struct store *store, struct error *error) {
    struct memory_store *memory = (struct memory_store *)store;
    return !memory->interrupt || !memory->interrupt(memory) ||
           fail_as(error, ERROR_TRANSIENT, "cut");
}

static inline void buffer_assign(struct buffer *to, struct span from) {
    to->size = 0;
    buffer_append(to, from.data, from.size);
}

static inline bool memory_read_heads(struct store *store, struct head_read *reads, size_t count,
                                     int64_t lock_time, struct error *error) {
    for (size_t i = 0; i < count; i++) {
        if (!memory_goes_on(store, error)) {
            return false;
        }
        struct memory_shard *shard = &((struct memory_store *)store)->shards[reads[i].shard];
        shard->stamp = lock_time ? random_id() : shard->stamp;
        reads[i].status = HEAD_FOUND;
        reads[i].stamp = shard->stamp;
        buffer_assign(&reads[i].record, buffer_span(&shard->head));
    }
    return memory_goes_on(store, error);
}

static inline bool memory_read_ranges(struct store *store, struct range_read *reads, size_t count,
                                      struct error *error) {
    struct memory_store *memory = (struct memory_store *)store;
    for (size_t i = 0; i < count; i++) {
        if ((i == 0 || i == count / 2) && !memory_goes_on(store, error)) {
            return false;
        }
        const struct buffer *part =
            &memory->shards[reads[i].shard].parts[reads[i].part % MEMORY_PARTS];
        reads[i].is_short = (size_t)reads[i].offset + reads[i].size > part->size;
        if (!reads[i].is_short) {
            memcpy(reads[i].data, part->data + reads[i].offset, reads[i].size);
        }
        memory->read_size += reads[i].size;
    }
    return true;
}

static inline void memory_write(struct buffer *part, const struct write *write) {
    if (write->kind == WRITE_CREATE || write->kind == WRITE_REPLACE ||
        write->kind == WRITE_DELETE) {
        buffer_free(part);
    }
    buffer_append(part, write->bytes.data, write->bytes.size);
    if (write->kind == WRITE_CREATE) {
        memset(buffer_extend(part, write->size), 0, write->size);
    }
    for (size_t i = 0; write->kind == WRITE_PATCH && i < write->size; i++) {
        const struct patch *patch = &write->patches[i];
        assert(patch->offset + patch->bytes.size <= part->size);
        for (size_t at = 0; at < patch->bytes.size; at++) {
            assert((part->data[patch->offset + at] & ~patch->bytes.data[at]) == 0); // no stale copy
            part->data[patch->offset + at] = patch->bytes.data[at];
        }
    }
    for (size_t i = 0; write->kind == WRITE_SET_BITS && i < write->size; i++) {
        assert(write->bit_offsets[i] / 8 < part->size);
        part->data[write->bit_offsets[i] / 8] |= (char)simplehash_mask(write->bit_offsets[i]);
    }
}

static inline bool memory_commit_one(struct memory_store *memory, struct commit *commit,
                                     enum outcome *outcome, struct error *error) {
    struct memory_shard *shard = &memory->shards[commit->shard];
    *outcome = OUTCOME_CONFLICT;
    if (shard->stamp != commit->stamp) {
        return true;
    }
    for (size_t i = 0; i < commit->size_count; i++) {
        if (shard->parts[commit->sizes[i].part % MEMORY_PARTS].size != commit->sizes[i].size) {
            return fail_part_damaged(error, commit->shard, commit->sizes[i].part);
        }
    }
    if (memory->commits_until_full > 0 && --memory->commits_until_full == 0) {
        memory->is_full = true;
    }
    if (memory->is_full && !commit->is_essential) {
        memory->is_full = !memory->regains_room;
        return fail_as(error, ERROR_NO_ROOM, "full");
    }
    for (size_t i = 0; i < commit->write_count; i++) {
        memory_write(&shard->parts[commit->writes[i].part % MEMORY_PARTS], &commit->writes[i]);
    }
    buffer_assign(&shard->head, commit->head);
    commit->stamp = shard->stamp = random_id();
    *outcome = OUTCOME_DONE;
    return true;
}

static inline bool memory_commit(struct store *store, struct commit *commits, size_t count,
                                 struct error *error) {
    bool ok = true;
    for (size_t i = 0; i < count; i++) {
        enum outcome outcome = OUTCOME_UNKNOWN;
        ok = ok && memory_goes_on(store, error) &&
             memory_commit_one((struct memory_store *)store, &commits[i], &outcome, error) &&
             memory_goes_on(store, error);
        commits[i].outcome = ok ? outcome : OUTCOME_UNKNOWN;
    }
    return ok;
}

static inline int64_t memory_now(struct store *store) {
    return ((struct memory_store *)store)->now;
}

static inline bool memory_agree(struct store *store, bool *is_ours, struct error *error) {
    (void)store;
    (void)error;
    return *is_ours = true;
}

static inline bool memory_survey(struct store *store, struct survey *survey, struct error *error) {
    (void)store;
    (void)error;
    *survey = (struct survey){0};
    return true;
}

static inline void ignore_notice(void *context, const char *message) {
}

static inline void ignore_tick(void *context) {
}

#define QUIET_RETRY                                                                                \
    ((struct retry){.timeout = 60 * SECOND, .observer = {ignore_notice, ignore_tick}})

static inline struct settings small_settings(enum scheme scheme, int64_t window) {
    if (scheme == SCHEME_SIMPLEHASH) {
        return (struct settings){.id = 1,
                                 .scheme = scheme,
                                 .shard_count = 1,
                                 .bits = 22,
                                 .seeds = SIMPLEHASH_DEFAULT_SEEDS};
    }
    return (struct settings){.id = 1,
                             .shard_count = MEMORY_SHARDS,
                             .capacity = 10,
                             .error_rate = 1e-10,
                             .window = window};
}

static inline struct memory_store *memory_store_new(struct settings settings) {
    static const struct store_operations operations = {
        .begin = memory_agree,
        .publish = memory_agree,
        .survey = memory_survey,
        .read_heads = memory_read_heads,
        .read_ranges = memory_read_ranges,
        .commit = memory_commit,
        .now = memory_now,
    };
    struct memory_store *memory = allocate(1, sizeof *memory);
    memory->store = (struct store){&operations, "the test filter", settings};
    memory->now = memory->store.settings.created = 1700000000 * SECOND;
    struct retry retry = QUIET_RETRY;
    struct error error;
    bool is_made = filter_create_empty(&(struct filter){&memory->store, &retry}, &error);
    assert(is_made);
    return memory;
}

// For taking a snapshot, and for going back to it.
static inline void memory_store_assign(struct memory_store *to, const struct memory_store *from) {
    for (size_t i = 0; i < MEMORY_SHARDS; i++) {
        to->shards[i].stamp = from->shards[i].stamp;
        buffer_assign(&to->shards[i].head, buffer_span(&from->shards[i].head));
        for (size_t part = 0; part < MEMORY_PARTS; part++) {
            buffer_assign(&to->shards[i].parts[part], buffer_span(&from->shards[i].parts[part]));
        }
    }
}

static inline void memory_store_free(struct memory_store *memory) {
    for (size_t i = 0; i < MEMORY_SHARDS; i++) {
        buffer_free(&memory->shards[i].head);
        for (size_t part = 0; part < MEMORY_PARTS; part++) {
            buffer_free(&memory->shards[i].parts[part]);
        }
    }
    free(memory);
}

// A process on a host of its own, so that only its lease tells whether it lives.
struct worker {
    struct store *store;
    struct retry retry;
    struct engine *engine;
    struct batch batch;
    struct error error;
};

static inline void worker_start(struct worker *worker, struct memory_store *memory) {
    *worker = (struct worker){.store = &memory->store, .retry = QUIET_RETRY};
    worker->engine = engine_open(
        &(struct engine_options){&memory->store, &worker->retry, {.worker = random_id()}});
}

static inline void worker_kill(struct worker *worker) {
    engine_close(worker->engine);
    batch_free(&worker->batch);
}

static inline bool worker_judge(struct worker *worker, enum task task, const uint32_t *urls,
                                uint32_t count) {
    const struct settings *settings = &worker->store->settings;
    batch_reset(&worker->batch, settings, 2 * count + 2, SIZE_MAX);
    for (uint32_t i = 0; i < count; i++) {
        char text[32];
        struct span url = {text, snprintf(text, sizeof text, "u/%u/%x", urls[i], urls[i] * 40503U)};
        size_t added = batch_add(&worker->batch, settings, &(struct record){url, url}, 1);
        assert(added == 1 && !worker->batch.is_full);
    }
    return engine_judge(worker->engine, task, &worker->batch.work, &worker->error);
}

static inline bool worker_finds_new(const struct worker *worker, uint32_t line) {
    return worker->batch.work.verdicts[line] == VERDICT_NEW;
}

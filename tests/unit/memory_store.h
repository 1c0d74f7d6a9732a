// A store in memory, for testing the engine. It behaves as Redis does, down to commits that are cut
// off halfway and appends that land long after their connection broke. Time is the test's own.
#pragma once

#include "base/clock.h"
#include "base/memory.h"
#include "filter/create.h"
#include "filter/filter.h"

#include <assert.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/param.h>

#define MEMORY_SHARDS 4
#define MEMORY_PARTS 400

static int64_t test_time = SECOND;
static void (*on_pause)(void);

// These stand in for base/clock.c.
int64_t clock_steady(void) {
    return test_time;
}

int64_t clock_wall(void) {
    return test_time;
}

void clock_pause(int64_t duration) {
    (void)duration; // which is partly random
    test_time += 20 * MILLISECOND;
    if (on_pause) {
        on_pause();
    }
}

struct memory_part {
    uint32_t number;
    struct buffer bytes; // empty if the place is free
};

struct memory_shard {
    uint64_t stamp;
    struct buffer head;
    struct memory_part parts[MEMORY_PARTS];
};

struct memory {
    struct settings settings;
    int64_t clock_offset;
    struct memory_shard shards[MEMORY_SHARDS + 1];
    size_t read_size; // of parts, so far
};

enum mishap {
    MISHAP_NONE,
    MISHAP_CUT,     // the connection breaks at this point
    MISHAP_DELAY,   // the same, but an append is still on its way
    MISHAP_NO_ROOM, // only where the write needs room
    MISHAP_DEATH,
};

// One process's connection.
struct memory_store {
    struct store store;
    struct memory *memory;
    // Asked before and after each operation, and between the writes of a commit. May be NULL.
    enum mishap (*meet)(struct memory_store *store, bool needs_room);
    struct buffer delayed; // a record
    uint32_t delayed_part;
};

static inline struct memory_store *as_memory(struct store *store) {
    return (struct memory_store *)store;
}

static inline void buffer_assign(struct buffer *buffer, struct span bytes) {
    buffer->size = 0;
    buffer_append(buffer, bytes.data, bytes.size);
}

// An empty buffer if there is no such part.
static inline struct buffer *memory_part(struct memory *memory, uint32_t shard, uint32_t number) {
    struct memory_part *spare = NULL;
    for (struct memory_part *part = memory->shards[shard].parts;
         part < memory->shards[shard].parts + MEMORY_PARTS; part++) {
        if (part->bytes.size > 0 && part->number == number) {
            return &part->bytes;
        }
        spare = !spare && part->bytes.size == 0 ? part : spare;
    }
    assert(spare);
    spare->number = number;
    return &spare->bytes;
}

static inline bool memory_suffer(enum mishap mishap, struct error *error) {
    static const enum error_kind kinds[] = {[MISHAP_CUT] = ERROR_TRANSIENT,
                                            [MISHAP_DELAY] = ERROR_TRANSIENT,
                                            [MISHAP_NO_ROOM] = ERROR_NO_ROOM,
                                            [MISHAP_DEATH] = ERROR_FATAL};
    return mishap == MISHAP_NONE || fail_as(error, kinds[mishap], "mishap %d", mishap);
}

static inline enum mishap memory_meet(struct store *store, bool needs_room) {
    return as_memory(store)->meet ? as_memory(store)->meet(as_memory(store), needs_room)
                                  : MISHAP_NONE;
}

static inline bool memory_pass(struct store *store, bool needs_room, struct error *error) {
    return memory_suffer(memory_meet(store, needs_room), error);
}

static inline bool memory_read_heads(struct store *store, struct head_read *reads, size_t count,
                                     struct error *error) {
    for (struct head_read *read = reads; read < reads + count; read++) {
        if (!memory_pass(store, false, error)) {
            return false;
        }
        const struct memory_shard *shard = &as_memory(store)->memory->shards[read->shard];
        read->stamp = shard->stamp;
        buffer_assign(&read->record, buffer_span(&shard->head));
    }
    return true;
}

static inline bool memory_read_ranges(struct store *store, struct range_read *reads, size_t count,
                                      struct error *error) {
    struct memory *memory = as_memory(store)->memory;
    for (size_t i = 0; i < count; i++) {
        struct range_read *read = &reads[i];
        if ((i == 0 || i == count / 2) && !memory_pass(store, false, error)) {
            return false;
        }
        const struct buffer *part = memory_part(memory, read->shard, read->part);
        size_t size = part->size > read->offset ? MIN(read->size, part->size - read->offset) : 0;
        if (size > 0) {
            memcpy(read->data, part->data + read->offset, size);
        }
        read->is_short = size < read->size;
        memory->read_size += size;
    }
    return true;
}

static inline void memory_write(struct buffer *part, const struct write *write,
                                size_t patch_count) {
    if (write->is_new) {
        part->size = 0;
        memset(buffer_extend(part, write->size), 0, write->size);
    }
    assert(part->size == write->size);
    for (const struct patch *patch = write->patches; patch < write->patches + patch_count;
         patch++) {
        memcpy(part->data + patch->offset, patch->bytes.data, patch->bytes.size);
    }
}

// A script runs alone, so a mishap is met first, and then strikes in the middle.
static inline bool memory_commit_one(struct store *store, struct commit *commit,
                                     struct error *error) {
    struct memory *memory = as_memory(store)->memory;
    struct memory_shard *shard = &memory->shards[commit->shard];
    enum mishap mishap = memory_meet(store, !commit->is_essential);
    if (shard->stamp == commit->stamp) {
        for (const struct write *write = commit->writes;
             write < commit->writes + commit->write_count; write++) {
            if (write->size > 0) {
                memory_write(memory_part(memory, commit->shard, write->part), write,
                             write->patch_count / (mishap ? 2 : 1));
            }
        }
    }
    if (shard->stamp == commit->stamp && !mishap) {
        shard->stamp = commit->commit_id;
        buffer_assign(&shard->head, commit->head);
        for (const struct write *write = commit->writes;
             write < commit->writes + commit->write_count; write++) {
            if (write->size == 0) {
                buffer_free(memory_part(memory, commit->shard, write->part));
            }
        }
    }
    bool is_done = shard->stamp == commit->commit_id;
    if (!memory_suffer(mishap, error) || !memory_pass(store, false, error)) {
        return false;
    }
    commit->is_done = is_done;
    commit->stamp = is_done ? commit->commit_id : commit->stamp;
    return true;
}

static inline bool memory_commit(struct store *store, struct commit *commits, size_t count,
                                 struct error *error) {
    bool ok = true;
    for (size_t i = 0; ok && i < count; i++) {
        ok = commits[i].is_done || memory_commit_one(store, &commits[i], error);
    }
    return ok;
}

static inline struct buffer *memory_segment(struct memory *memory, uint32_t part) {
    return memory_part(memory, journal_shard(&memory->settings), part);
}

static inline bool memory_continues(const struct buffer *segment,
                                    const struct journal_cursor *cursor) {
    return segment->size >= cursor->offset &&
           load_u64(segment->data + cursor->offset - 8) == cursor->mark;
}

// Harsher than either store: it does not look at what the segment holds.
static inline void memory_land_delayed(struct memory_store *store) {
    struct buffer *segment = memory_segment(store->memory, store->delayed_part);
    buffer_append(segment, store->delayed.data, segment->size > 0 ? store->delayed.size : 0);
    store->delayed.size = 0;
}

static inline bool memory_append(struct memory_store *store, struct exchange *exchange,
                                 struct error *error) {
    enum mishap mishap = memory_meet(&store->store, !exchange->is_essential);
    if (mishap == MISHAP_DELAY && !exchange->seals) {
        buffer_assign(&store->delayed, buffer_span(exchange->record));
        store->delayed_part = exchange->cursor.part;
    }
    if (!memory_suffer(mishap, error)) {
        return false;
    }
    bool has_next = memory_segment(store->memory, exchange->cursor.part + 2)->size > 0;
    struct buffer *segment = memory_segment(store->memory, exchange->cursor.part);
    exchange->is_appended = exchange->is_essential ? memory_continues(segment, &exchange->cursor) &&
                                                         (has_next || !exchange->seals)
                                                   : segment->size > 0;
    exchange->is_broken = !exchange->is_appended;
    if (exchange->is_appended) {
        buffer_append(segment, exchange->record->data, exchange->record->size);
    }
    return true;
}

// A tail has a few records at most, so that much can happen between two.
static inline bool memory_exchange(struct store *store, struct exchange *exchange,
                                   struct error *error) {
    if ((exchange->record && !memory_append(as_memory(store), exchange, error)) ||
        !memory_pass(store, false, error)) {
        return false;
    }
    struct journal_cursor *cursor = &exchange->cursor;
    const struct buffer *segment = memory_segment(as_memory(store)->memory, cursor->part);
    if ((exchange->is_broken |= !memory_continues(segment, cursor))) {
        return true;
    }
    size_t end = cursor->offset;
    for (int i = 0; i < 6 && end < segment->size; i++) {
        end += load_u32(segment->data + end);
    }
    buffer_assign(exchange->buffer,
                  (struct span){segment->data + cursor->offset, end - cursor->offset});
    exchange->tail = buffer_span(exchange->buffer);
    exchange->has_more = end < segment->size;
    *cursor =
        (struct journal_cursor){cursor->part, (uint32_t)end, load_u64(segment->data + end - 8)};
    return true;
}

static inline bool memory_set_bits(struct store *store, const uint32_t *offsets, size_t count,
                                   struct error *error) {
    if (!memory_pass(store, false, error)) {
        return false;
    }
    unsigned char *bitmap =
        (unsigned char *)memory_part(as_memory(store)->memory, 0, PART_BITMAP)->data;
    for (size_t i = 0; i < count; i++) {
        bitmap[offsets[i] / 8] |= bitmap_mask(offsets[i]);
    }
    return true;
}

static inline int64_t memory_now(struct store *store) {
    return test_time + as_memory(store)->memory->clock_offset;
}

static unsigned notice_count;

static inline void count_notice(void *context, const char *message) {
    (void)context;
    notice_count += strstr(message, "warning") != NULL;
}

static inline bool always_go_on(void *context) {
    (void)context;
    return true;
}

// A process with an engine, and one work.
struct process {
    struct memory_store connection;
    struct retry retry;
    struct engine *engine;
    struct work work;
    struct error error;
};

static inline void process_connect(struct process *process, struct memory *memory) {
    static const struct store_operations operations = {
        .read_heads = memory_read_heads,
        .read_ranges = memory_read_ranges,
        .commit = memory_commit,
        .exchange = memory_exchange,
        .set_bits = memory_set_bits,
        .now = memory_now,
    };
    static const struct observer observer = {count_notice, always_go_on, NULL};
    *process = (struct process){.retry = {3600 * SECOND, &observer}};
    process->connection =
        (struct memory_store){{&operations, "the test filter", &process->retry}, memory};
}

static inline bool process_start(struct process *process, const struct owner *owner) {
    const struct settings *settings = &process->connection.memory->settings;
    process->engine =
        engine_open(&(struct engine_options){&process->connection.store, settings, owner, true},
                    &process->error);
    return process->engine != NULL;
}

static inline void process_kill(struct process *process) {
    engine_close(process->engine);
    process->engine = NULL;
    work_free(&process->work);
    buffer_free(&process->connection.delayed);
}

// URLs are numbers here: those in `urls`, or with NULL those from `first`.
static inline void work_fill(struct work *work, const struct settings *settings,
                             const uint32_t *urls, uint32_t first, uint32_t count) {
    work_free(work);
    *work = work_new(settings, count);
    for (uint32_t line = 0; line < count; line++) {
        uint32_t url = urls ? urls[line] : first + line;
        uint32_t mixed = url * 2654435761U;
        char text[] = {(char)('0' + mixed % 61), (char)('0' + mixed / 61 % 67), (char)(url & 127),
                       (char)(url >> 7 & 127),   (char)(url >> 14 & 127),       (char)(url >> 21)};
        work_add(work, settings, (struct span){text, sizeof text});
    }
}

// Its error rate is too small to show.
static inline struct memory *memory_new(enum scheme scheme, int64_t window) {
    struct memory *memory = allocate(1, sizeof *memory);
    memory->clock_offset = 1700000000 * SECOND - test_time;
    memory->settings = (struct settings){.id = 7,
                                         .format = FORMAT_VERSION,
                                         .shard_count = MEMORY_SHARDS,
                                         .key_bits = 50,
                                         .capacity = 10,
                                         .error_rate = 1e-6,
                                         .window = window};
    if (scheme == SCHEME_SIMPLEHASH) {
        memory->settings = (struct settings){.id = 7,
                                             .format = FORMAT_VERSION,
                                             .scheme = scheme,
                                             .shard_count = 1,
                                             .bits = 20,
                                             .seeds = {6, {130, 262, 520, 1030, 2052, 4098}}};
    }
    struct process creator;
    process_connect(&creator, memory);
    bool is_made = create_shards(&creator.connection.store, &memory->settings, &creator.error) &&
                   create_journal(&creator.connection.store, &memory->settings, &(struct totals){0},
                                  &creator.error);
    assert(is_made);
    return memory;
}

// For taking a snapshot, and for going back to it.
static inline void memory_shard_assign(struct memory_shard *to, const struct memory_shard *from) {
    to->stamp = from->stamp;
    buffer_assign(&to->head, buffer_span(&from->head));
    for (size_t i = 0; i < MEMORY_PARTS; i++) {
        to->parts[i].number = from->parts[i].number;
        buffer_assign(&to->parts[i].bytes, buffer_span(&from->parts[i].bytes));
    }
}

static inline void memory_free(struct memory *memory) {
    for (struct memory_shard *shard = memory->shards; shard <= memory->shards + MEMORY_SHARDS;
         shard++) {
        buffer_free(&shard->head);
        for (size_t i = 0; i < MEMORY_PARTS; i++) {
            buffer_free(&shard->parts[i].bytes);
        }
    }
    free(memory);
}

// A store in memory, for testing the engine. It behaves as Redis does, down to commits that are cut
// off halfway and appends that land long after their connection broke. Time is the test's own.
#pragma once

#include "base/clock.h"
#include "base/memory.h"
#include "filter/create.h"
#include "filter/filter.h"
#include "unit/old_formats.h"

#include <assert.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/param.h>

#define MEMORY_SHARDS 4 // at most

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

struct memory_shard {
    uint64_t stamp;
    struct buffer head;
    struct buffer parts; // of struct buffer, by number
};

struct memory {
    struct settings settings; // the root; all zero without one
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

static inline uint32_t memory_part_limit(const struct memory_shard *shard) {
    return (uint32_t)(shard->parts.size / sizeof(struct buffer));
}

// An empty buffer if there is no such part. Asking for a higher number may move the others.
static inline struct buffer *memory_shard_part(struct memory_shard *shard, uint32_t number) {
    while (memory_part_limit(shard) <= number) {
        buffer_append(&shard->parts, &(struct buffer){0}, sizeof(struct buffer));
    }
    return (struct buffer *)shard->parts.data + number;
}

static inline struct buffer *memory_part(struct memory *memory, uint32_t shard, uint32_t number) {
    return memory_shard_part(&memory->shards[shard], number);
}

static inline void memory_shard_clear(struct memory_shard *shard) {
    for (uint32_t number = 0; number < memory_part_limit(shard); number++) {
        buffer_free(memory_shard_part(shard, number));
    }
    buffer_free(&shard->parts);
    buffer_free(&shard->head);
    shard->stamp = 0;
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

static inline bool memory_find(struct store *store, struct finding *finding, struct error *error) {
    bool ok = memory_pass(store, false, error);
    const struct settings *root = &as_memory(store)->memory->settings;
    *finding = (struct finding){root->id ? FOUND_FILTER : FOUND_NOTHING, *root};
    return ok;
}

// The states of a root only go forwards.
static inline bool memory_write_root(struct store *store, const struct settings *settings,
                                     bool *is_ours, struct error *error) {
    if (!memory_pass(store, false, error)) {
        return false;
    }
    struct settings *root = &as_memory(store)->memory->settings;
    bool is_final = root->format == FORMAT_VERSION && root->state == FILTER_READY;
    *is_ours =
        !root->id || (root->id == settings->id && (!is_final || settings->state == FILTER_READY));
    *root = *is_ours ? *settings : *root;
    return memory_pass(store, false, error);
}

// As by a process that has died.
static inline void memory_abandon(struct store *store) {
    (void)store;
}

static inline bool memory_clear_shard(struct store *store, uint32_t shard, struct error *error) {
    if (!memory_pass(store, false, error)) {
        return false;
    }
    memory_shard_clear(&as_memory(store)->memory->shards[shard]);
    return memory_pass(store, false, error);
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

static inline void memory_write(struct buffer *part, const struct write *write, size_t size) {
    if (write->is_new) {
        part->size = 0;
        memset(buffer_extend(part, write->size), 0, write->size);
    }
    assert(part->size == write->size);
    if (size > 0) {
        memcpy(part->data + write->offset, write->bytes.data, size);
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
                             mishap ? 0 : write->bytes.size);
            }
        }
    }
    if (shard->stamp == commit->stamp && !mishap) {
        shard->stamp = commit->commit_id;
        buffer_assign(&shard->head, commit->head);
        for (const struct write *write = commit->writes;
             write < commit->writes + commit->write_count; write++) {
            if (write->size == 0 && !(write->part & LARGE_RECORDS_FLAG)) {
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

// Also the number of the first segment.
static inline uint32_t memory_fold_count(const struct memory *memory) {
    const struct buffer *head = &memory->shards[journal_shard(&memory->settings)].head;
    return head->size > 0 ? load_u32(head->data + sizeof(uint64_t)) : 0;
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
    bool has_next = exchange->cursor.part == segment_part(memory_fold_count(store->memory));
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
    struct filter filter;
    struct engine *engine;
    struct work work;
    struct error error;
};

static inline void process_connect(struct process *process, struct memory *memory) {
    static const struct store_operations operations = {
        .find = memory_find,
        .write_root = memory_write_root,
        .abandon = memory_abandon,
        .read_heads = memory_read_heads,
        .read_ranges = memory_read_ranges,
        .commit = memory_commit,
        .exchange = memory_exchange,
        .set_bits = memory_set_bits,
        .now = memory_now,
        .clear_shard = memory_clear_shard,
    };
    static const struct observer observer = {count_notice, always_go_on, NULL};
    *process = (struct process){.retry = {3600 * SECOND, &observer}};
    process->connection = (struct memory_store){
        {&operations, "the test filter", &process->retry, .is_scratch = true}, memory};
    process->filter = (struct filter){&process->connection.store, NULL, memory->settings, true};
}

static inline bool process_start(struct process *process, const struct owner *owner) {
    const struct settings *settings = &process->filter.settings;
    process->engine =
        engine_open(&(struct engine_options){&process->connection.store, settings, owner, true},
                    &process->error);
    return process->engine != NULL;
}

// As the program does it, so that a writer upgrades an older format.
static inline bool process_open(struct process *process, bool writes) {
    process->engine = filter_start_engine(&process->filter, writes, &process->error);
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

// It has no filter yet.
static inline struct memory *memory_new_empty(void) {
    struct memory *memory = allocate(1, sizeof *memory);
    memory->clock_offset = 1700000000 * SECOND - test_time;
    return memory;
}

// Its error rate is too small to show.
static inline struct settings memory_settings(enum scheme scheme, int64_t window) {
    struct settings settings = {7, FORMAT_VERSION, .scheme = scheme, .shard_count = 1};
    if (scheme == SCHEME_SIMPLEHASH) {
        settings.bits = 20;
        settings.seeds = (struct seeds){6, {130, 262, 520, 1030, 2052, 4098}};
    } else {
        settings.shard_count = MEMORY_SHARDS;
        settings.key_bits = 54;
        settings.capacity = DEFAULT_CAPACITY;
        settings.error_rate = DEFAULT_ERROR_RATE;
        settings.window = window;
    }
    return settings;
}

static inline struct memory *memory_new(struct settings settings) {
    struct memory *memory = memory_new_empty();
    memory->settings = settings;
    struct process creator;
    process_connect(&creator, memory);
    bool is_made =
        create_shards(&creator.connection.store, &settings, &creator.error) &&
        create_journal(&creator.connection.store, &settings, &(struct totals){0}, &creator.error);
    assert(is_made);
    return memory;
}

// The URLs are those from 0 on.
static inline struct memory *memory_new_old(struct settings settings, struct old_filter old) {
    struct memory *memory = memory_new(settings);
    memory->settings.format = old.format;
    struct work work = {0};
    work_fill(&work, &settings, NULL, 0, old.count);
    for (uint32_t index = 0; index < settings.shard_count; index++) {
        struct old_shard shard =
            old_shard_make(&settings, index, old, &work, test_time + memory->clock_offset);
        buffer_free(&memory->shards[index].head);
        memory->shards[index].head = shard.head;
        buffer_append(&memory->shards[index].parts, shard.parts, sizeof shard.parts);
    }
    if (old.format == 1) {
        memory_shard_clear(&memory->shards[journal_shard(&settings)]);
    }
    work_free(&work);
    return memory;
}

// For taking a snapshot, and for going back to it.
static inline void memory_shard_assign(struct memory_shard *to, struct memory_shard *from) {
    to->stamp = from->stamp;
    buffer_assign(&to->head, buffer_span(&from->head));
    for (uint32_t number = MAX(memory_part_limit(to), memory_part_limit(from)); number-- > 0;) {
        buffer_assign(memory_shard_part(to, number), buffer_span(memory_shard_part(from, number)));
    }
}

static inline struct memory *memory_clone(struct memory *memory) {
    struct memory *clone = allocate(1, sizeof *clone);
    clone->settings = memory->settings;
    clone->clock_offset = memory->clock_offset;
    for (size_t i = 0; i <= MEMORY_SHARDS; i++) {
        memory_shard_assign(&clone->shards[i], &memory->shards[i]);
    }
    return clone;
}

static inline void memory_free(struct memory *memory) {
    for (size_t i = 0; i <= MEMORY_SHARDS; i++) {
        memory_shard_clear(&memory->shards[i]);
    }
    free(memory);
}

// The caller frees it.
static inline struct head memory_head(const struct memory *memory, uint32_t shard) {
    struct head head;
    bool ok =
        head_decode(buffer_span(&memory->shards[shard].head), &memory->settings, shard, &head);
    assert(ok);
    return head;
}

// Whether a part takes room that no head names, and that no later commit will write over.
static inline bool memory_has_strays(struct memory *memory) {
    uint32_t stored_count = 0;
    uint32_t named_count = 0;
    for (uint32_t shard = 0; shard < memory->settings.shard_count; shard++) {
        struct head head = memory_head(memory, shard);
        for (uint32_t number = 0; number < head.next_part; number++) {
            stored_count += number != PART_BITMAP && memory_part(memory, shard, number)->size > 0;
        }
        named_count += head.count;
        head_free(&head);
    }
    return stored_count > named_count;
}

// Does the task as a process of its own, which is then killed.
static inline void memory_leave_in_journal(struct memory *memory, enum task task, uint32_t first,
                                           uint32_t count) {
    struct process process;
    process_connect(&process, memory);
    work_fill(&process.work, &memory->settings, NULL, first, count);
    bool ok = process_open(&process, true) &&
              engine_classify(process.engine, task, SCOPE_ALL, &process.work, &process.error) &&
              engine_flush(process.engine, &process.error);
    assert(ok);
    process_kill(&process);
}

// The same, and then a fold with ranges of so many entries.
static inline void memory_fold_in(struct memory *memory, enum task task, uint32_t first,
                                  uint32_t count, size_t range_entries) {
    memory_leave_in_journal(memory, task, first, count);
    struct process process;
    process_connect(&process, memory);
    bool ok = process_open(&process, true);
    assert(ok);
    engine_set_limits(process.engine, (struct fold_limits){MOST_SEGMENT_ENTRIES, range_entries}, 0);
    ok =
        engine_fold(process.engine, &process.error) && engine_leave(process.engine, &process.error);
    assert(ok);
    process_kill(&process);
}

#include "run/batch.h"

#include "base/memory.h"
#include "bloom/digest.h"
#include "bloom/simplehash.h"

#include <sys/param.h>

static void *carve(char **rest, size_t size) {
    *rest += size;
    return *rest - size;
}

void batch_reset(struct batch *batch, const struct settings *settings, uint32_t line_limit,
                 size_t max_memory) {
    // Shards fill a little unevenly. An odd stride also keeps their ends in different cache sets.
    size_t mean = line_limit / settings->shard_count;
    size_t stride = (mean + mean / 4 + 16) | 1;
    size_t entries_size = stride * settings->shard_count * sizeof(struct entry);
    size_t counts_size = settings->shard_count * sizeof(uint32_t);
    size_t ends_size = ((size_t)line_limit + 1) * sizeof(uint32_t);
    size_t offsets_size = (size_t)line_limit * settings->seeds.count * sizeof(uint32_t);
    size_t arena_size = (size_t)line_limit * BATCH_TEXT_PER_LINE;
    size_t size = entries_size + counts_size + ends_size + offsets_size + line_limit + arena_size;
    if (size > batch->memory_size || batch->memory_size > MAX(size, max_memory)) {
        batch_free(batch);
        batch->memory = pages_allocate(size);
        batch->memory_size = size;
    }
    *batch = (struct batch){.memory = batch->memory,
                            .memory_size = batch->memory_size,
                            .line_limit = line_limit,
                            .work.stride = stride,
                            .arena_size = arena_size};
    char *rest = batch->memory;
    batch->work.entries = carve(&rest, entries_size);
    batch->work.counts = memset(carve(&rest, counts_size), 0, counts_size);
    batch->ends = carve(&rest, ends_size);
    batch->ends[0] = 0;
    batch->work.bit_offsets = carve(&rest, offsets_size);
    batch->work.verdicts = carve(&rest, line_limit);
    batch->text = batch->arena = rest;
}

// False if that fills the entry's shard.
static inline bool add_entry(const struct work *work, const struct settings *settings,
                             struct span key, uint32_t line) {
    struct entry entry = {.position = line};
    uint32_t shard = 0;
    if (settings->scheme == SCHEME_SIMPLEHASH) {
        simplehash_digest(settings, key, work->bit_offsets + (size_t)line * settings->seeds.count,
                          &entry);
    } else {
        shard = digest_key(key, settings->shard_count, &entry);
    }
    struct entry *place = &work->entries[shard * work->stride + work->counts[shard]];
    *place = entry;
    __builtin_prefetch(place + 8, 1); // too many streams for the processor to follow
    return ++work->counts[shard] < work->stride;
}

size_t batch_add(struct batch *batch, const struct settings *settings, const struct record *records,
                 size_t count) {
    const struct work work = batch->work;
    uint32_t line = batch->line_count;
    size_t used = batch->ends[line];
    size_t taken = 0;
    bool has_room = true;
    for (; has_room && taken < count; taken++) {
        struct span text = records[taken].text;
        if (text.size <= batch->arena_size - used) {
            memcpy(batch->arena + used, text.data, text.size);
        } else if (line == 0) {
            batch->text = text.data;
            batch->is_borrowed = true;
            has_room = false;
        } else {
            has_room = false;
            break;
        }
        used += text.size;
        has_room &= add_entry(&work, settings, records[taken].key, line);
        batch->ends[++line] = (uint32_t)used;
        has_room &= line < batch->line_limit;
    }
    batch->line_count = line;
    batch->is_full = !has_room;
    return taken;
}

void batch_keep_new(struct batch *batch, const struct settings *settings) {
    struct work *work = &batch->work;
    for (uint32_t shard = 0; shard < settings->shard_count; shard++) {
        struct entry *entries = work->entries + shard * work->stride;
        uint32_t kept = 0;
        for (uint32_t i = 0; i < work->counts[shard]; i++) {
            entries[kept] = entries[i];
            kept += work->verdicts[entries[i].position] == VERDICT_NEW;
        }
        work->counts[shard] = kept;
    }
}

void batch_free(struct batch *batch) {
    pages_free(batch->memory, batch->memory_size);
    *batch = (struct batch){0};
}

#include "run/batch.h"

#include "base/memory.h"

#include <sys/param.h>

static void *carve(char **rest, size_t size) {
    *rest += size;
    return *rest - size;
}

void batch_reset(struct batch *batch, const struct batch_shape *shape) {
    size_t lines = shape->line_limit;
    size_t digests_size = lines * sizeof(struct digest);
    size_t origins_size = shape->has_origins ? lines * sizeof(struct origin) : 0;
    size_t ends_size = (lines + 1) * sizeof(uint32_t);
    size_t offsets_size = lines * work_offset_count(shape->settings) * sizeof(uint32_t);
    size_t arena_size = lines * BATCH_TEXT_PER_LINE;
    size_t size = digests_size + origins_size + ends_size + offsets_size + lines + arena_size;
    if (size > batch->memory_size || batch->memory_size > MAX(size, shape->max_memory)) {
        batch_free(batch);
        batch->memory = pages_allocate(size);
        batch->memory_size = size;
    }
    *batch = (struct batch){.shape = *shape,
                            .arena_size = arena_size,
                            .memory = batch->memory,
                            .memory_size = batch->memory_size};
    char *rest = batch->memory;
    batch->work.digests = carve(&rest, digests_size);
    batch->origins = origins_size ? carve(&rest, origins_size) : NULL;
    batch->ends = carve(&rest, ends_size);
    batch->ends[0] = 0;
    batch->work.bit_offsets = carve(&rest, offsets_size);
    batch->work.verdicts = carve(&rest, lines);
    batch->text = batch->arena = rest;
}

static void add_origin(struct batch *batch, uint32_t line, struct origin origin) {
    if (!batch->is_borrowed) {
        batch->arena_size -= origin.url.size;
        origin.url.data =
            memcpy(batch->arena + batch->arena_size, origin.url.data, origin.url.size);
    }
    batch->origins[line] = origin;
}

size_t batch_add(struct batch *batch, const struct chunk *chunk, size_t first) {
    const struct work work = batch->work;
    const struct batch_shape shape = batch->shape;
    uint32_t line = work.count;
    size_t used = batch->ends[line];
    size_t next = first;
    bool has_room = true;
    for (; has_room && next < chunk->count; next++) {
        struct span text = chunk->records[next].text;
        size_t url_size = shape.has_origins ? chunk->origins[next].url.size : 0;
        has_room = text.size + url_size <= batch->arena_size - used;
        if (has_room) {
            memcpy(batch->arena + used, text.data, text.size);
        } else if (line == 0) {
            batch->text = text.data;
            batch->is_borrowed = true;
        } else {
            break;
        }
        if (shape.has_origins) {
            add_origin(batch, line, chunk->origins[next]);
        }
        work_set_line(&work, shape.settings, line, chunk->records[next].key);
        used += text.size;
        batch->ends[++line] = (uint32_t)used;
        has_room &= line < shape.line_limit;
    }
    batch->work.count = line;
    batch->is_full = !has_room;
    return next;
}

void batch_free(struct batch *batch) {
    pages_free(batch->memory, batch->memory_size);
    *batch = (struct batch){0};
}

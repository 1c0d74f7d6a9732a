#include "run/batch.h"

#include "base/file.h"

#define TEXT_PER_LINE 80
#define MOST_SPOOLED_SIZE (1024 * MIB)

static size_t origin_size(enum batch_content content) {
    return content == BATCH_WITH_ORIGINS ? sizeof(struct origin) : 0;
}

static size_t arena_size(enum batch_content content) {
    return content == BATCH_WITHOUT_TEXT ? 0 : TEXT_PER_LINE;
}

size_t batch_text_size(enum batch_content content) {
    return origin_size(content) + sizeof(uint32_t) + arena_size(content);
}

void batch_reset(struct batch *batch, const struct batch_shape *shape) {
    size_t lines = shape->line_limit;
    // With one more end than there are lines. A second piece is for reading the spool.
    size_t size = shape->spool_fd
                      ? lines * batch_text_size(BATCH_WITHOUT_TEXT) + 2 * SPOOL_PIECE_SIZE
                      : lines * batch_text_size(shape->content);
    size += sizeof(uint32_t);
    if (batch->work.capacity < lines || batch->work.capacity > shape->most_lines ||
        batch->memory_size < size || batch->shape.spool_fd != shape->spool_fd) {
        batch_free(batch);
        batch->work = work_new(shape->settings, shape->line_limit);
        batch->memory = pages_allocate(batch->memory_size = size);
    }
    *batch = (struct batch){batch->work, .shape = *shape, .memory = batch->memory,
                            .memory_size = batch->memory_size};
    batch->work.count = 0;
    batch->origins = shape->content == BATCH_WITH_ORIGINS ? (struct origin *)batch->memory : NULL;
    batch->ends = (uint32_t *)(batch->memory + lines * origin_size(shape->content));
    batch->ends[0] = 0;
    batch->text = batch->arena = (char *)(batch->ends + lines + 1);
    batch->arena_size = shape->spool_fd ? SPOOL_PIECE_SIZE : lines * arena_size(shape->content);
}

static void add_origin(struct batch *batch, uint32_t line, struct origin origin) {
    if (!batch->is_borrowed) {
        batch->arena_size -= origin.url.size;
        origin.url.data =
            memcpy(batch->arena + batch->arena_size, origin.url.data, origin.url.size);
    }
    batch->origins[line] = origin;
}

// If the disk is full, so is the batch.
static bool spool(struct batch *batch, size_t size) {
    bool ok = batch->shape.spool_fd && size > 0 && batch->spooled_size < MOST_SPOOLED_SIZE &&
              write_all_at(batch->shape.spool_fd, batch->arena, size, batch->spooled_size);
    batch->spooled_size += ok ? (uint32_t)size : 0;
    return ok;
}

size_t batch_add(struct batch *batch, const struct chunk *chunk, size_t first) {
    struct work *work = &batch->work;
    bool keeps_text = batch->shape.content != BATCH_WITHOUT_TEXT;
    size_t used = batch->ends[work->count] - batch->spooled_size;
    size_t next = first;
    bool has_room = true;
    for (; has_room && next < chunk->count; next++) {
        struct span text = chunk->records[next].text;
        text.size = keeps_text ? text.size : 0;
        size_t url_size = batch->origins ? chunk->origins[next].url.size : 0;
        if (text.size > batch->arena_size - used && spool(batch, used)) {
            used = 0;
        }
        has_room = text.size + url_size <= batch->arena_size - used;
        if (has_room) {
            memcpy(batch->arena + used, text.data, text.size);
        } else if (work->count == 0) {
            batch->text = text.data;
            batch->is_borrowed = true;
        } else {
            break;
        }
        if (batch->origins) {
            add_origin(batch, work->count, chunk->origins[next]);
        }
        work_add(work, batch->shape.settings, chunk->records[next].key);
        used += text.size;
        batch->ends[work->count] = batch->spooled_size + (uint32_t)used;
        has_room &= work->count < batch->shape.line_limit;
    }
    batch->is_full = !has_room;
    return next;
}

size_t batch_memory(const struct batch *batch) {
    return batch->memory
               ? batch->memory_size + batch->work.capacity * work_line_size(batch->shape.settings)
               : 0;
}

bool batch_load_text(const struct batch *batch, uint32_t first, uint32_t *end,
                     struct batch *portion, struct error *error) {
    *portion = *batch;
    uint32_t start = batch->ends[first];
    if (start >= batch->spooled_size) {
        return true;
    }
    size_t limit = MIN(start + SPOOL_PIECE_SIZE, batch->spooled_size);
    uint32_t line = first + 1;
    while (line < *end && batch->ends[line + 1] <= limit) {
        line++;
    }
    *end = line;
    size_t size = batch->ends[line] - start;
    portion->text = batch->arena + SPOOL_PIECE_SIZE;
    portion->spooled_size = start;
    return read_all_at(batch->shape.spool_fd, batch->arena + SPOOL_PIECE_SIZE, size, start) ==
               (ssize_t)size ||
           fail_errno(error, "cannot read a scratch file");
}

void batch_free(struct batch *batch) {
    pages_free(batch->memory, batch->memory_size);
    work_free(&batch->work);
    *batch = (struct batch){0};
}

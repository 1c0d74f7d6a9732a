#include "run/batch.h"

#define TEXT_PER_LINE 80

static size_t origin_size(enum batch_content content) {
    return content == BATCH_WITH_ORIGINS ? sizeof(struct origin) : 0;
}

static size_t arena_size(enum batch_content content) {
    return content == BATCH_WITHOUT_TEXT ? 0 : TEXT_PER_LINE;
}

size_t batch_text_size(enum batch_content content) {
    return origin_size(content) + sizeof(uint32_t) + arena_size(content);
}

// With one more end than there are lines.
static size_t memory_size(enum batch_content content, size_t line_count) {
    return line_count * batch_text_size(content) + sizeof(uint32_t);
}

void batch_reset(struct batch *batch, const struct batch_shape *shape) {
    size_t lines = shape->line_limit;
    if (batch->work.capacity < lines || batch->work.capacity > shape->most_lines) {
        batch_free(batch);
        batch->work = work_new(shape->settings, shape->line_limit);
        batch->memory = pages_allocate(memory_size(shape->content, lines));
    }
    *batch = (struct batch){batch->work, .shape = *shape, .memory = batch->memory};
    batch->work.count = 0;
    batch->origins = shape->content == BATCH_WITH_ORIGINS ? (struct origin *)batch->memory : NULL;
    batch->ends = (uint32_t *)(batch->memory + lines * origin_size(shape->content));
    batch->ends[0] = 0;
    batch->text = batch->arena = (char *)(batch->ends + lines + 1);
    batch->arena_size = lines * arena_size(shape->content);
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
    struct work *work = &batch->work;
    bool keeps_text = batch->shape.content != BATCH_WITHOUT_TEXT;
    size_t used = batch->ends[work->count];
    size_t next = first;
    bool has_room = true;
    for (; has_room && next < chunk->count; next++) {
        struct span text = chunk->records[next].text;
        text.size = keeps_text ? text.size : 0;
        size_t url_size = batch->origins ? chunk->origins[next].url.size : 0;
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
        batch->ends[work->count] = (uint32_t)used;
        has_room &= work->count < batch->shape.line_limit;
    }
    batch->is_full = !has_room;
    return next;
}

void batch_free(struct batch *batch) {
    pages_free(batch->memory, memory_size(batch->shape.content, batch->work.capacity));
    work_free(&batch->work);
    *batch = (struct batch){0};
}

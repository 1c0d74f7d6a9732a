// A work that owns its arrays, and grows.
#pragma once

#include "engine/work.h"

// Set `settings`, and leave the rest zero. Setting work.count to 0 empties it.
struct line_list {
    const struct settings *settings;
    struct work work;
    uint32_t capacity;
};

// Adds a line of another work, with its verdict; or one from the text that is compared, as new.
void line_list_add(struct line_list *list, const struct work *from, uint32_t line);
void line_list_add_key(struct line_list *list, struct span key);

// Adds the new lines of a work.
void line_list_add_new(struct line_list *list, const struct work *from);

void line_list_free(struct line_list *list);

static inline size_t line_list_memory(const struct settings *settings, size_t line_count) {
    return line_count *
           (sizeof(struct digest) + work_offset_count(settings) * sizeof(uint32_t) + 1);
}

#include "run/line_list.h"

#include "base/memory.h"

#include <stdlib.h>

static uint32_t extend(struct line_list *list) {
    struct work *work = &list->work;
    if (work->count == list->capacity) {
        list->capacity = list->capacity ? 2 * list->capacity : 1;
        size_t offset_count = list->capacity * work_offset_count(list->settings);
        work->digests = reallocate(work->digests, list->capacity, sizeof *work->digests);
        work->bit_offsets = reallocate(work->bit_offsets, offset_count, sizeof *work->bit_offsets);
        work->verdicts = reallocate(work->verdicts, list->capacity, sizeof *work->verdicts);
    }
    return work->count++;
}

void line_list_add(struct line_list *list, const struct work *from, uint32_t line) {
    uint32_t place = extend(list);
    list->work.digests[place] = from->digests[line];
    list->work.verdicts[place] = from->verdicts[line];
    size_t count = work_offset_count(list->settings);
    for (size_t i = 0; i < count; i++) {
        list->work.bit_offsets[place * count + i] = from->bit_offsets[line * count + i];
    }
}

void line_list_add_key(struct line_list *list, struct span key) {
    uint32_t place = extend(list);
    work_set_line(&list->work, list->settings, place, key);
    list->work.verdicts[place] = VERDICT_NEW;
}

void line_list_add_new(struct line_list *list, const struct work *from) {
    for (uint32_t line = 0; line < from->count; line++) {
        if (from->verdicts[line] == VERDICT_NEW) {
            line_list_add(list, from, line);
        }
    }
}

void line_list_free(struct line_list *list) {
    free(list->work.digests);
    free(list->work.bit_offsets);
    free(list->work.verdicts);
}

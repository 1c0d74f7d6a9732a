#include "store/store.h"

#include "bloom/forgotten.h"
#include "bloom/log.h"
#include "bloom/simplehash.h"

bool fail_part_damaged(struct error *error, uint32_t shard, uint32_t part) {
    static const char *const names[] = {"the log", "the list of forgotten URLs", "the bitmap"};
    return fail_as(error, ERROR_DAMAGED, "%s of shard %u is missing, cut short or changed",
                   part < COUNT_OF(names) ? names[part] : "a layer", shard);
}

static void add_part(struct buffer *sizes, uint32_t part, size_t size) {
    buffer_append(sizes, &(struct part_size){part, size}, size > 0 ? sizeof(struct part_size) : 0);
}

void list_parts(const struct settings *settings, const struct head *head, struct buffer *sizes) {
    add_part(sizes, PART_LOG, log_size(head->log.count));
    add_part(sizes, PART_FORGOTTEN, (size_t)head->forgotten_count * FORGOTTEN_ITEM_SIZE);
    if (settings->scheme == SCHEME_SIMPLEHASH) {
        add_part(sizes, PART_BITMAP, simplehash_size(settings));
    }
    for (uint32_t i = 0; i < head->layer_count; i++) {
        add_part(sizes, head->layers[i].part, layer_size(&head->layers[i]));
    }
}

bool store_decode_root(const struct store *store, struct span record, struct settings *settings,
                       struct error *error) {
    struct error cause;
    if (root_decode(record, settings, &cause)) {
        return true;
    }
    *error = cause;
    return cause.kind == ERROR_FATAL &&
           fail(error, "cannot open %s: %s", store->description, cause.message);
}

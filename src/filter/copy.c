#include "filter/copy.h"

#include "base/codec.h"
#include "bloom/forgotten.h"
#include "bloom/log.h"
#include "bloom/sizing.h"
#include "filter/census.h"

#include <sys/param.h>

#define MAX_SNAPSHOT_ATTEMPTS 100

// One shard on its way.
struct copy {
    struct filter *source;
    struct filter *target;
    uint32_t shard;
    struct head head;
    struct buffer log;
    struct buffer forgotten;
    struct buffer piece;
    uint64_t stamp; // in the target
};

static bool read_head(struct filter *filter, struct head_read *read, struct error *error) {
    bool ok;
    do {
        ok = filter->store->operations->read_heads(filter->store, read, 1, 0, error);
    } while (retry_again(filter->retry, ok, error));
    return ok;
}

static bool read_source_head(struct copy *copy, struct head *head, struct error *error) {
    if (copy->source->is_bare) {
        head_free(head);
        head_init(head);
        return true;
    }
    struct head_read read = {.shard = copy->shard};
    bool ok = read_head(copy->source, &read, error) &&
              head_decode(buffer_span(&read.record), &copy->source->store->settings, copy->shard,
                          head, error);
    buffer_free(&read.record);
    return ok;
}

// Appends to the buffer; what is missing reads as zeros.
static bool read_part(struct copy *copy, uint32_t part, size_t offset, size_t size,
                      struct buffer *into, bool *is_short, struct error *error) {
    struct range_read read = {copy->shard,
                              part,
                              (uint32_t)offset,
                              (uint32_t)size,
                              memset(buffer_extend(into, size), 0, size),
                              false};
    struct store *store = copy->source->store;
    bool ok;
    do {
        ok = size == 0 || store->operations->read_ranges(store, &read, 1, error);
    } while (retry_again(copy->source->retry, ok, error));
    *is_short = read.is_short && !copy->source->is_bare;
    return ok;
}

static bool matches_head(const struct copy *copy) {
    struct log_mirror mirror = {0};
    bool matches =
        mirror_read(&mirror, span_after(buffer_span(&copy->log), LOG_HEADER_SIZE), &copy->head.log);
    mirror_reset(&mirror, 0);
    return matches && (copy->forgotten.size == 0 ||
                       checksum_of(buffer_span(&copy->forgotten)) == copy->head.forgotten_checksum);
}

// The head, the log and the forgotten set of one moment. Layers only gain bits, so they can follow.
static bool take_snapshot(struct copy *copy, struct error *error) {
    for (int attempt = 0; attempt < MAX_SNAPSHOT_ATTEMPTS; attempt++) {
        if (!read_source_head(copy, &copy->head, error)) {
            return false;
        }
        copy->log.size = copy->forgotten.size = 0;
        put_u64(&copy->log, copy->head.log.generation);
        bool is_short;
        if (!read_part(copy, PART_LOG, LOG_HEADER_SIZE,
                       (size_t)copy->head.log.count * LOG_ENTRY_SIZE, &copy->log, &is_short,
                       error) ||
            !read_part(copy, PART_FORGOTTEN, 0,
                       (size_t)copy->head.forgotten_count * FORGOTTEN_ITEM_SIZE, &copy->forgotten,
                       &is_short, error)) {
            return false;
        }
        if (matches_head(copy)) {
            for (uint32_t i = 0; i < copy->head.claim_count; i++) {
                copy->head.claims[i].expires = 0;
            }
            return true;
        }
    }
    return fail_part_damaged(error, copy->shard, PART_LOG);
}

// The target is ours alone and every write can be repeated, so any doubt only needs a new stamp.
static bool commit_surely(struct copy *copy, struct commit *commit, struct error *error) {
    struct filter *target = copy->target;
    struct head_read read = {.shard = copy->shard, .stamp = copy->stamp};
    bool ok;
    do {
        commit->stamp = read.stamp;
        ok = target->store->operations->commit(target->store, commit, 1, error);
        ok = (retry_again(target->retry, ok, error) || ok) &&
             (commit->outcome == OUTCOME_DONE || read_head(target, &read, error));
    } while (ok && commit->outcome != OUTCOME_DONE);
    copy->stamp = commit->stamp;
    buffer_free(&read.record);
    return ok;
}

static bool write_target(struct copy *copy, const struct write *writes, size_t write_count,
                         const struct part_size *size, struct error *error) {
    struct buffer head = {0};
    head_encode(&copy->head, &copy->target->store->settings, copy->shard, &head);
    struct commit commit = {.shard = copy->shard,
                            .head = buffer_span(&head),
                            .sizes = size,
                            .size_count = size ? 1 : 0,
                            .writes = writes,
                            .write_count = write_count};
    bool ok =
        retry_check_signals(copy->target->retry, error) && commit_surely(copy, &commit, error);
    buffer_free(&head);
    return ok || filter_explain(copy->target, error);
}

static bool create_part(struct copy *copy, const struct part_size *part, struct error *error) {
    struct write write = {.kind = WRITE_CREATE, .part = part->part, .size = part->size};
    if (part->part < PART_BITMAP) {
        write.kind = WRITE_REPLACE;
        write.bytes = buffer_span(part->part == PART_LOG ? &copy->log : &copy->forgotten);
    }
    return write_target(copy, &write, 1, NULL, error);
}

static bool is_all_zero(struct span bytes) {
    return bytes.data[0] == 0 && memcmp(bytes.data, bytes.data + 1, bytes.size - 1) == 0;
}

static bool copy_bits(struct copy *copy, const struct part_size *part, bool *is_short,
                      struct error *error) {
    *is_short = false;
    for (size_t offset = 0; !*is_short && offset < part->size; offset += MAX_TRANSFER_SIZE) {
        copy->piece.size = 0;
        if (!read_part(copy, part->part, offset, MIN(part->size - offset, MAX_TRANSFER_SIZE),
                       &copy->piece, is_short, error)) {
            return false;
        }
        struct patch patch = {offset, buffer_span(&copy->piece)};
        struct write write = {
            .kind = WRITE_PATCH, .part = part->part, .size = 1, .patches = &patch};
        if (!is_all_zero(patch.bytes) && !write_target(copy, &write, 1, part, error)) {
            return false;
        }
    }
    return true;
}

// Bits that were folded in meanwhile must be counted, or the copy would fill past its rate. A layer
// that is gone is no loss if it has expired.
static bool catch_up(struct copy *copy, const struct part_size *part, bool is_short,
                     struct error *error) {
    struct head later = {0};
    bool ok = read_source_head(copy, &later, error);
    const struct layer *layer = head_find_layer(&later, part->part);
    if (ok && is_short && (layer || part->part == PART_BITMAP)) {
        ok = fail_part_damaged(error, copy->shard, part->part);
    }
    struct layer *copied = head_find_layer(&copy->head, part->part);
    if (ok && layer && layer->item_count > copied->item_count) {
        copied->item_count = MIN(layer->item_count, copied->capacity);
        ok = write_target(copy, NULL, 0, NULL, error);
    }
    head_free(&later);
    return ok;
}

static bool copy_shard(struct copy *copy, struct error *error) {
    if (!take_snapshot(copy, error)) {
        return false;
    }
    struct buffer parts = {0};
    list_parts(&copy->source->store->settings, &copy->head, &parts);
    bool ok = true;
    for (size_t i = 0; ok && i < parts.size / sizeof(struct part_size); i++) {
        const struct part_size *part = (struct part_size *)parts.data + i;
        bool is_short;
        ok = create_part(copy, part, error) &&
             (part->part < PART_BITMAP ||
              (copy_bits(copy, part, &is_short, error) && catch_up(copy, part, is_short, error)));
    }
    buffer_free(&parts);
    return ok;
}

static bool copy_shards(struct filter *source, struct filter *target, struct error *error) {
    struct copy copy = {.source = source, .target = target};
    bool ok = true;
    for (; ok && copy.shard < source->store->settings.shard_count; copy.shard++) {
        copy.stamp = 0;
        ok = copy_shard(&copy, error);
    }
    head_free(&copy.head);
    buffer_free(&copy.log);
    buffer_free(&copy.forgotten);
    buffer_free(&copy.piece);
    return ok || filter_explain(source, error);
}

static bool begin_target(const struct filter *source, struct filter *target, uint64_t size,
                         struct error *error) {
    struct finding finding;
    if (!filter_find(target, &finding, error)) {
        return filter_explain(target, error);
    }
    struct settings *settings = &target->store->settings;
    if (finding.kind != FOUND_NOTHING) {
        bool is_filter = finding.kind == FOUND_FILTER;
        return filter_fail_taken(target, is_filter ? settings->state : FILTER_READY, error);
    }
    *settings = source->store->settings;
    settings->id = random_id();
    settings->state = FILTER_IMPORTING;
    bool is_ours;
    return filter_begin(target, size, &is_ours, error) &&
           (is_ours || filter_fail_taken(target, FILTER_READY, error));
}

bool filter_copy(struct filter *source, struct filter *target, struct error *error) {
    struct engine *engine = filter_start_engine(source, NULL, error);
    if (!engine) {
        return filter_explain(source, error);
    }
    uint64_t size = census_of_heads(source, engine).size;
    engine_close(engine);
    if (!begin_target(source, target, size, error)) {
        return false;
    }
    if (copy_shards(source, target, error) && filter_publish(target, &target->exists, error)) {
        return target->exists || filter_fail_taken(target, FILTER_READY, error);
    }
    target->store->operations->abandon(target->store, &(struct error){0});
    return false;
}

#include "filter/create.h"

bool create_journal(struct store *store, const struct settings *settings,
                    const struct totals *totals, struct error *error) {
    struct buffer head = {0};
    journal_head_encode(&(struct journal_head){.id = random_id(), .totals = *totals}, settings,
                        &head);
    const struct write writes[] = {whole_part(segment_part(0), EMPTY_SEGMENT),
                                   whole_part(segment_part(1), EMPTY_SEGMENT)};
    struct commit commit = {journal_shard(settings), .head = buffer_span(&head), .writes = writes,
                            .write_count = COUNT_OF(writes)};
    bool ok = store_commit(store, &commit, 1, error);
    buffer_free(&head);
    return ok;
}

bool create_shards(struct store *store, const struct settings *settings, struct error *error) {
    struct write bitmap = {PART_BITMAP, bitmap_size(settings), .is_new = true};
    struct buffer *records = allocate(settings->shard_count, sizeof *records);
    struct commit *commits = allocate(settings->shard_count, sizeof *commits);
    for (uint32_t shard = 0; shard < settings->shard_count; shard++) {
        head_encode(&EMPTY_HEAD, settings, shard, &records[shard]);
        commits[shard] = (struct commit){shard, .head = buffer_span(&records[shard]),
                                         .writes = &bitmap, .write_count = bitmap.size > 0};
    }
    bool ok = store_commit(store, commits, settings->shard_count, error);
    for (uint32_t shard = 0; shard < settings->shard_count; shard++) {
        buffer_free(&records[shard]);
    }
    free(commits);
    free(records);
    return ok;
}

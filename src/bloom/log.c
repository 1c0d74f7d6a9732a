#include "bloom/log.h"

#include "base/codec.h"

// A sum of these does not depend on the pieces in which the log was written or read.
static uint64_t checksum_term(const struct entry *entry, uint32_t position) {
    return (entry->fingerprint + entry->block + 1) * (2 * (uint64_t)position + 1);
}

void log_restart(struct log_state *state, struct buffer *bytes) {
    *state = (struct log_state){.generation = random_id()};
    bytes->size = 0;
    put_u64(bytes, state->generation);
}

void log_encode(struct log_state *state, const struct entry *entries, size_t count,
                struct buffer *bytes) {
    char *stored = buffer_extend(bytes, count * LOG_ENTRY_SIZE);
    struct log_state next = *state;
    for (size_t i = 0; i < count; i++, stored += LOG_ENTRY_SIZE) {
        store_u64(stored, entries[i].fingerprint);
        store_u32(stored + sizeof(uint64_t), entries[i].block);
        next.checksum += checksum_term(&entries[i], next.count++);
    }
    *state = next;
}

void mirror_reset(struct log_mirror *mirror, uint64_t generation) {
    buffer_free(&mirror->entries);
    *mirror = (struct log_mirror){.state.generation = generation};
}

bool mirror_can_follow(const struct log_mirror *mirror, const struct head *head) {
    const struct log_state *seen = &mirror->state;
    if (seen->generation != head->log.generation || seen->count > head->log.count ||
        (seen->count == head->log.count && seen->checksum != head->log.checksum)) {
        return false;
    }
    // After a commit that failed or was rolled back, absorbed entries can be claimed again.
    for (uint32_t i = 0; i < head->claim_count && head->claims[i].start < seen->count; i++) {
        const struct claim *claim = &head->claims[i];
        if (entries_before(&mirror->entries, claim->start + claim->count) !=
            entries_before(&mirror->entries, claim->start) + claim->count) {
            return false;
        }
    }
    return true;
}

bool mirror_read(struct log_mirror *mirror, struct span tail, const struct log_state *expected) {
    size_t count = tail.size / LOG_ENTRY_SIZE;
    struct entry *added = buffer_extend(&mirror->entries, count * sizeof *added);
    struct log_state state = mirror->state;
    for (size_t i = 0; i < count; i++) {
        const char *stored = tail.data + i * LOG_ENTRY_SIZE;
        added[i] =
            (struct entry){load_u64(stored), load_u32(stored + sizeof(uint64_t)), state.count};
        state.checksum += checksum_term(&added[i], state.count++);
    }
    mirror->state = state;
    return state.count == expected->count && state.checksum == expected->checksum;
}

void mirror_add(struct log_mirror *mirror, const struct entry *entries, size_t count,
                const struct log_state *state) {
    struct entry *added = buffer_extend(&mirror->entries, count * sizeof *added);
    uint32_t position = mirror->state.count;
    for (size_t i = 0; i < count; i++) {
        added[i] = (struct entry){entries[i].fingerprint, entries[i].block, position++};
    }
    mirror->state = *state;
}

bool mirror_next_run(const struct log_mirror *mirror, const struct head *head,
                     struct log_run *run) {
    size_t start = run->end;
    if (start == entry_count(&mirror->entries)) {
        return false;
    }
    run->entries = entries_in(&mirror->entries) + start;
    run->claim = NULL;
    run->end = entry_count(&mirror->entries);
    if (run->next_claim < head->claim_count) {
        struct claim *claim = &head->claims[run->next_claim];
        run->end = entries_before(&mirror->entries, claim->start);
        if (run->end == start) {
            run->claim = claim;
            run->next_claim++;
            run->end += claim->count;
        }
    }
    run->count = run->end - start;
    return true;
}

void mirror_drop_settled(struct log_mirror *mirror, const struct head *head) {
    struct buffer kept = {0};
    for (struct log_run run = {0}; mirror_next_run(mirror, head, &run);) {
        if (run.claim) {
            buffer_append(&kept, run.entries, run.count * sizeof *run.entries);
        } else {
            mirror->absorbed_count += (uint32_t)run.count;
        }
    }
    buffer_free(&mirror->entries);
    mirror->entries = kept;
}

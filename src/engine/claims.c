#include "engine/claims.h"

#include "engine/scheme.h"

// Of ranges and digests in one record, so that they stay few beside a request's.
#define MOST_ITEM_BYTES (384 * KIB)

// A table that is larger than this goes back to the system whenever it is empty.
#define MOST_IDLE_TABLE_SIZE (4 * MIB)

// In place of a position: the claim has no entry any more; or it was live when the last segment was
// left, and its entry in the open one has not been looked for yet.
#define POSITION_LOST UINT32_MAX
#define POSITION_CARRIED (UINT32_MAX - 1)

enum claim_state {
    CLAIM_UNUSED,
    CLAIM_OPEN,
    CLAIM_SETTLED,
    CLAIM_INSERTED, // settled, and sent as an INSERT
    CLAIM_RELEASED, // or settled, and known to be stored
};

struct claim {
    uint64_t fingerprint;
    uint32_t block;
    uint16_t shard;
    uint8_t state;
    bool was_forgotten;
    union {
        uint32_t position;        // of its entry in the open segment
        claim_handle next_unused; // or NO_CLAIM
    };
    uint32_t forget_serial; // the low bits of the one at which it was made
};

static_assert(sizeof(struct claim) + sizeof(claim_handle) == MEMORY_PER_CLAIM, "with its end");

static struct claim *claim_of(const struct claims *claims, claim_handle handle) {
    return (struct claim *)claims->table.data + handle;
}

static size_t table_length(const struct claims *claims) {
    return claims->table.size / sizeof(struct claim);
}

static claim_handle *ended_handles(const struct claims *claims) {
    return (claim_handle *)claims->ended.data;
}

static size_t ended_count(const struct claims *claims) {
    return claims->ended.size / sizeof(claim_handle);
}

static bool is_settled(const struct claim *claim) {
    return claim->state == CLAIM_SETTLED || claim->state == CLAIM_INSERTED;
}

// NULL if it has none.
static const struct entry *entry_of(const struct claim *claim, const struct segment *open) {
    return claim->position < open->entries.count ? &open->entries.items[claim->position] : NULL;
}

static uint32_t position_of(const struct entry *entry, const struct segment *open) {
    return (uint32_t)(entry - open->entries.items);
}

void claims_free(struct claims *claims) {
    buffer_free(&claims->table);
    buffer_free(&claims->details);
    buffer_free(&claims->ended);
    *claims = (struct claims){claims->worker, .detail_size = claims->detail_size};
}

// Opens a claim for each of the entries. The table's first place is that of NO_CLAIM.
static void open_claims(struct claims *claims, const struct segment *open,
                        const struct entry *entries, uint32_t count, claim_handle *handles) {
    size_t length = table_length(claims) ? table_length(claims) : 1;
    buffer_reserve(&claims->table, (count + 1) * sizeof(struct claim));
    for (uint32_t i = 0; i < count; i++) {
        handles[i] = claims->first_unused ? claims->first_unused : (claim_handle)length++;
        struct claim *claim = claim_of(claims, handles[i]);
        claims->first_unused = claims->first_unused ? claim->next_unused : NO_CLAIM;
        *claim = (struct claim){.fingerprint = entries[i].fingerprint,
                                .block = entries[i].block,
                                .shard = entries[i].shard,
                                .state = CLAIM_OPEN,
                                .was_forgotten = entries[i].was_forgotten,
                                .position = position_of(&entries[i], open),
                                .forget_serial = (uint32_t)open->totals.forget_serial};
    }
    claims->table.size = length * sizeof(struct claim);
    buffer_extend(&claims->details, length * claims->detail_size - claims->details.size);
    claims->open_count += count;
}

void claims_take(struct claims *claims, const struct segment *segment, uint32_t first,
                 struct buffer *handles) {
    uint32_t count = segment->entries.count - first;
    open_claims(claims, segment, segment->entries.items + first, count,
                buffer_extend(handles, count * sizeof(claim_handle)));
}

// Without a branch, since new lines and duplicates alternate at random: NO_CLAIM has a place too.
uint32_t claims_end(struct claims *claims, const claim_handle *handles, size_t count,
                    bool settles) {
    if (claims->open_count == 0) {
        return 0;
    }
    claim_handle *ended = (claim_handle *)buffer_reserve(&claims->ended, count * sizeof *ended);
    struct claim *table = claim_of(claims, 0);
    uint32_t end_count = 0;
    for (size_t i = 0; i < count; i++) {
        claim_handle handle = handles[i];
        table[handle].state = settles ? CLAIM_SETTLED : CLAIM_RELEASED;
        ended[end_count] = handle;
        end_count += handle != NO_CLAIM;
    }
    assert(end_count <= claims->open_count);
    claims->ended.size += end_count * sizeof *ended;
    claims->open_count -= end_count;
    return end_count;
}

void claims_leave_segment(struct claims *claims, const struct segment *open) {
    for (claim_handle handle = 1; handle < table_length(claims); handle++) {
        struct claim *claim = claim_of(claims, handle);
        if (claim->state == CLAIM_UNUSED || claim->position >= POSITION_CARRIED) {
            continue;
        }
        const struct entry *entry = entry_of(claim, open);
        if (entry && entry->state == ENTRY_SETTLED && is_settled(claim)) {
            claim->state = CLAIM_RELEASED;
        }
        claim->position = entry && entry_holder(open, entry) ? POSITION_CARRIED : POSITION_LOST;
        claims->must_find_entries = true;
    }
}

// A URL has one live claim at most, so an entry for it in our name is the carried claim's.
static void find_entries(struct claims *claims, const struct segment *open) {
    if (!claims->must_find_entries) {
        return;
    }
    claims->must_find_entries = false;
    for (claim_handle handle = 1; handle < table_length(claims); handle++) {
        struct claim *claim = claim_of(claims, handle);
        if (claim->state != CLAIM_UNUSED && claim->position == POSITION_CARRIED) {
            const struct entry *entry =
                entries_find(&open->entries, claim->fingerprint, claim->shard);
            bool is_ours = entry && entry_awaits(open, entry, claims->worker);
            claim->position = is_ours ? position_of(entry, open) : POSITION_LOST;
        }
    }
}

bool claim_is_live(struct claims *claims, const struct segment *open, claim_handle handle) {
    find_entries(claims, open);
    const struct entry *entry = entry_of(claim_of(claims, handle), open);
    return entry && entry_holder(open, entry);
}

void claims_release_strays(struct claims *claims, const struct segment *open) {
    find_entries(claims, open);
    bool *has_handle = allocate(open->entries.count, sizeof *has_handle);
    for (claim_handle handle = 1; handle < table_length(claims); handle++) {
        const struct claim *claim = claim_of(claims, handle);
        if (claim->state != CLAIM_UNUSED && entry_of(claim, open)) {
            has_handle[claim->position] = true;
        }
    }
    for (uint32_t i = 0; i < open->entries.count; i++) {
        assert(open->entries.items);
        const struct worker_state *holder = entry_holder(open, &open->entries.items[i]);
        if (holder && holder->id == claims->worker && !has_handle[i]) {
            claim_handle stray;
            open_claims(claims, open, &open->entries.items[i], 1, &stray);
            claims_end(claims, &stray, 1, false);
        }
    }
    free(has_handle);
}

// A settled claim that is still live shows as ours, which is a duplicate, and so can wait. But
// details decide other lines' verdicts too.
bool claims_mislead_lookups(struct claims *claims, const struct segment *open) {
    for (size_t i = 0; i < ended_count(claims); i++) {
        claim_handle handle = ended_handles(claims)[i];
        if (claims->detail_size > 0 || !is_settled(claim_of(claims, handle)) ||
            !claim_is_live(claims, open, handle)) {
            return true;
        }
    }
    return false;
}

bool claims_have_unsent_lines(const struct claims *claims) {
    for (size_t i = 0; i < ended_count(claims); i++) {
        if (is_settled(claim_of(claims, ended_handles(claims)[i]))) {
            return true;
        }
    }
    return false;
}

// What the journal has yet to hear of a claim that has ended.
enum news {
    NEWS_NONE,
    NEWS_RANGE,
    NEWS_INSERT,
};

static inline enum news news_of(const struct claim *claim, const struct segment *open) {
    const struct entry *entry = entry_of(claim, open);
    if (entry && entry->state == ENTRY_HELD) {
        return NEWS_RANGE;
    }
    if (!is_settled(claim) || (entry && entry->state == ENTRY_SETTLED)) {
        return NEWS_NONE;
    }
    // It is better to repeat a line than to undo a forget, or to send what would be refused.
    bool may_be_forgotten = claim->forget_serial != (uint32_t)open->totals.forget_serial;
    bool has_room = open->entries.count + MOST_ITEM_BYTES / DIGEST_ITEM_SIZE < MAX_ENTRIES &&
                    segment_worker_count(open) < MAX_ENTRY_TAG;
    return may_be_forgotten || !has_room ? NEWS_NONE : NEWS_INSERT;
}

// Neighbouring positions whose claims have ended the same way.
struct stretch {
    struct buffer *items; // that it is for; NULL while it is empty
    uint32_t first;
    uint32_t end;
};

static void put_range(const struct stretch *range) {
    if (range->items) {
        put_u32(range->items, range->first);
        put_u32(range->items, range->end - range->first);
    }
}

static bool is_full(const struct claim_ends *ends) {
    return ends->settled.size + ends->released.size + ends->inserted.size >= MOST_ITEM_BYTES ||
           ends->details.size >= MOST_DETAIL_BYTES;
}

void claims_list_ends(struct claims *claims, const struct segment *open, bool may_insert,
                      struct claim_ends *ends) {
    find_entries(claims, open);
    ends->settled.size = ends->released.size = ends->inserted.size = ends->details.size = 0;
    struct stretch range = {0};
    size_t i = 0;
    for (; i < ended_count(claims) && !is_full(ends); i++) {
        claim_handle handle = ended_handles(claims)[i];
        struct claim *claim = claim_of(claims, handle);
        enum news news = news_of(claim, open);
        if (news == NEWS_RANGE) {
            struct buffer *items = is_settled(claim) ? &ends->settled : &ends->released;
            if (items != range.items || claim->position != range.end) {
                put_range(&range);
                range = (struct stretch){items, claim->position, claim->position};
            }
            range.end++;
        } else if (news == NEWS_INSERT && may_insert) {
            struct digest digest = {claim->fingerprint, claim->block, claim->shard};
            store_digest_item(buffer_extend(&ends->inserted, DIGEST_ITEM_SIZE), &digest,
                              claim->was_forgotten);
            claim->state = CLAIM_INSERTED;
        } else if (news == NEWS_INSERT) {
            break;
        }
        if (claims->detail_size > 0 && is_settled(claim)) {
            buffer_append(&ends->details, claim_detail(claims, handle), claims->detail_size);
        }
    }
    put_range(&range);
    claims->sent_count = i;
}

static void empty_table(struct claims *claims) {
    if (claims->table.size + claims->details.size > MOST_IDLE_TABLE_SIZE) {
        claims_free(claims);
    }
    claims->table.size = claims->details.size = 0;
    claims->first_unused = NO_CLAIM;
}

void claims_retire(struct claims *claims, const struct segment *open, bool was_applied) {
    if (claims->sent_count == 0) {
        return;
    }
    find_entries(claims, open);
    claim_handle *ended = ended_handles(claims);
    size_t kept = 0;
    for (size_t i = 0; i < claims->sent_count; i++) {
        struct claim *claim = claim_of(claims, ended[i]);
        if (news_of(claim, open) == NEWS_NONE || (claim->state == CLAIM_INSERTED && was_applied)) {
            claim->state = CLAIM_UNUSED;
            claim->next_unused = claims->first_unused;
            claims->first_unused = ended[i];
        } else {
            ended[kept++] = ended[i];
        }
    }
    size_t unsent_count = ended_count(claims) - claims->sent_count;
    memmove(ended + kept, ended + claims->sent_count, unsent_count * sizeof *ended);
    claims->ended.size = (kept + unsent_count) * sizeof *ended;
    claims->sent_count = 0;
    if (claims->open_count == 0 && claims->ended.size == 0) {
        empty_table(claims);
    }
}

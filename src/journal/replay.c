#include "journal/replay.h"

#include "base/clock.h"

#define PREFETCH_DISTANCE 48

// One record on its way into the segment.
struct replaying {
    struct segment *segment;
    struct record_header header;
    uint32_t writer; // among the workers
    struct buffer *outcomes;
};

void segment_free(struct segment *segment) {
    entries_free(&segment->entries);
    entries_free(&segment->worker_index);
    buffer_free(&segment->workers);
    buffer_free(&segment->epochs);
    *segment = (struct segment){.settings = segment->settings};
}

struct worker_state *segment_find_worker(const struct segment *segment, uint64_t id) {
    const struct entry *entry = entries_find(&segment->worker_index, id, 0);
    return entry ? segment_worker(segment, (size_t)(entry - segment->worker_index.items)) : NULL;
}

static struct worker_state *add_worker(struct segment *segment, uint64_t id) {
    entries_add(&segment->worker_index, (struct entry){.fingerprint = id});
    segment->live_worker_count++;
    struct worker_state *worker = buffer_extend(&segment->workers, sizeof *worker);
    *worker = (struct worker_state){.id = id};
    return worker;
}

static uint32_t epoch_tag(struct segment *segment, int64_t time) {
    int64_t epoch = epoch_at(segment->settings, time);
    size_t count = segment_epoch_count(segment);
    for (size_t i = count; i-- > 0;) {
        if (segment_epochs(segment)[i] == epoch || count > MAX_ENTRY_TAG) {
            return (uint32_t)i;
        }
    }
    buffer_append(&segment->epochs, &epoch, sizeof epoch);
    return (uint32_t)count;
}

static void end_claim(struct segment *segment, struct entry *entry) {
    struct worker_state *holder = entry_holder(segment, entry);
    if (holder) {
        assert(holder->held_count > 0 && segment->held_count > 0);
        holder->held_count--;
        segment->held_count--;
    }
    if (entry->state == ENTRY_HELD) {
        entry->state = ENTRY_FREE;
    }
}

// The writer's own live claims are the bulk of it, and are counted off together.
static void end_range(const struct replaying *replaying, struct entry *entry,
                      const struct entry *end, enum entry_state state, uint32_t tag) {
    struct segment *segment = replaying->segment;
    const uint32_t writer = replaying->writer;
    uint32_t live_count = 0;
    for (; entry < end; entry++) {
        struct entry next = *entry;
        bool is_live = next.state == ENTRY_HELD && next.tag == writer;
        if (is_live || entry_awaits(segment, entry, replaying->header.worker)) {
            live_count += is_live;
            next.state = state & 3;
            next.is_forgotten &= state != ENTRY_SETTLED;
            next.tag = tag & MAX_ENTRY_TAG;
            *entry = next;
        }
    }
    assert(segment_worker(segment, writer)->held_count >= live_count);
    segment_worker(segment, writer)->held_count -= live_count;
    segment->held_count -= live_count;
}

static void settle_or_release(const struct replaying *replaying,
                              const struct operation *operation) {
    const struct entries *entries = &replaying->segment->entries;
    bool settles = operation->kind == OP_SETTLE;
    uint32_t tag = settles ? epoch_tag(replaying->segment, replaying->header.time) : 0;
    for (size_t i = 0; i < operation->count; i++) {
        const char *item = operation->items + i * RANGE_ITEM_SIZE;
        uint64_t first = load_u32(item);
        uint64_t end = MIN(first + load_u32(item + 4), entries->count);
        if (first < end) {
            end_range(replaying, entries->items + first, entries->items + end,
                      settles ? ENTRY_SETTLED : ENTRY_FREE, tag);
        }
    }
}

// Makes `next` the URL's latest entry, in place of the one in the slot.
static void succeed(struct segment *segment, uint32_t *slot, struct entry next) {
    struct entry *latest = entry_in_slot(&segment->entries, *slot);
    if (latest) {
        end_claim(segment, latest);
        next.was_forgotten |= latest->is_forgotten;
    }
    next.is_forgotten =
        next.state == ENTRY_FREE || (next.state == ENTRY_HELD && next.was_forgotten);
    entries_put(&segment->entries, slot, next);
}

static void count_claims(const struct replaying *replaying, size_t count) {
    segment_worker(replaying->segment, replaying->writer)->held_count += (uint32_t)count;
    replaying->segment->held_count += (uint32_t)count;
}

static enum outcome claim(const struct replaying *replaying, uint32_t *slot, struct entry next,
                          int64_t first_live) {
    struct segment *segment = replaying->segment;
    const struct entry *latest = entry_in_slot(&segment->entries, *slot);
    if (latest && entry_holder(segment, latest)) {
        return latest->tag == replaying->writer ? OUTCOME_HELD_BY_WRITER : OUTCOME_HELD_BY_OTHER;
    }
    if (latest && entry_is_remembered(segment, latest, first_live)) {
        return OUTCOME_NEEDLESS;
    }
    succeed(segment, slot, next);
    count_claims(replaying, 1);
    return OUTCOME_TAKEN;
}

// A URL that is known from an earlier epoch starts a new window.
static enum outcome insert(struct segment *segment, uint32_t *slot, struct entry next,
                           int64_t first_live) {
    const struct entry *latest = entry_in_slot(&segment->entries, *slot);
    bool is_known = latest && entry_is_remembered(segment, latest, first_live);
    if (!is_known || latest->tag != next.tag) {
        succeed(segment, slot, next);
    }
    return is_known ? OUTCOME_NEEDLESS : OUTCOME_TAKEN;
}

// A URL in flight gets a removal too, since a merge may have put it into a run after its claim.
static enum outcome forget(struct segment *segment, uint32_t *slot, struct entry next) {
    struct entry *latest = entry_in_slot(&segment->entries, *slot);
    if (!latest) {
        succeed(segment, slot, next);
    } else if (latest->state != ENTRY_HELD && entry_forgets(latest)) {
        return OUTCOME_NEEDLESS;
    } else {
        end_claim(segment, latest);
        latest->is_forgotten = true;
        latest->was_forgotten &= latest->state == ENTRY_SETTLED;
    }
    return OUTCOME_TAKEN;
}

// As an entry of this state and tag, which is forgotten if the writer found it so.
static inline struct entry entry_of_item(const char *item, struct entry pattern,
                                         uint32_t shard_mask) {
    uint32_t last_word = load_u32(item + 12);
    bool is_forgotten = last_word & FORGOTTEN_FLAG;
    return (struct entry){
        load_u64(item), load_u32(item + 8), last_word & shard_mask & (MAX_SHARDS - 1),
        pattern.state,  is_forgotten,       is_forgotten & pattern.is_forgotten,
        pattern.tag};
}

// Nearly all of a journal is URLs that it has not had yet. Takes those from `first` on, and returns
// how many. It works on a copy of the list, so that the compiler can keep that in registers.
static size_t take_unknown(struct entries *list, const struct operation *operation, size_t first,
                           struct entry pattern, uint32_t shard_mask) {
    struct entries entries = *list;
    const char *item = operation->items + first * DIGEST_ITEM_SIZE;
    const char *end = operation->items + operation->count * DIGEST_ITEM_SIZE;
    for (; item < end; item += DIGEST_ITEM_SIZE) {
        if (end - item > PREFETCH_DISTANCE * DIGEST_ITEM_SIZE) {
            entries_prefetch(&entries, load_u64(item + PREFETCH_DISTANCE * DIGEST_ITEM_SIZE));
        }
        struct entry entry = entry_of_item(item, pattern, shard_mask);
        uint32_t *slot = entries_slot(&entries, entry.fingerprint, entry.shard);
        if (*slot) {
            break;
        }
        entries_put(&entries, slot, entry);
    }
    size_t count = entries.count - list->count;
    list->count = entries.count;
    return count;
}

static void take_digests(const struct replaying *replaying, const struct operation *operation) {
    struct segment *segment = replaying->segment;
    enum operation_kind kind = operation->kind;
    struct entry pattern = {.state = ENTRY_FREE};
    if (kind == OP_CLAIM) {
        pattern = (struct entry){
            .state = ENTRY_HELD, .is_forgotten = true, .tag = replaying->writer & MAX_ENTRY_TAG};
    } else if (kind == OP_INSERT) {
        pattern = (struct entry){.state = ENTRY_SETTLED,
                                 .tag = epoch_tag(segment, replaying->header.time) & MAX_ENTRY_TAG};
    }
    uint32_t shard_mask = segment->settings->shard_count - 1;
    char *outcomes = replaying->outcomes
                         ? memset(buffer_extend(replaying->outcomes, operation->count),
                                  OUTCOME_TAKEN, operation->count)
                         : NULL;
    entries_reserve(&segment->entries, operation->count);
    for (size_t i = 0; i < MIN(operation->count, PREFETCH_DISTANCE); i++) {
        entries_prefetch(&segment->entries, load_u64(operation->items + i * DIGEST_ITEM_SIZE));
    }
    for (size_t i = 0; i < operation->count; i++) {
        if (kind != OP_FORGET) {
            size_t taken_count = take_unknown(&segment->entries, operation, i, pattern, shard_mask);
            count_claims(replaying, kind == OP_CLAIM ? taken_count : 0);
            i += taken_count;
        }
        if (i == operation->count) {
            break;
        }
        struct entry next =
            entry_of_item(operation->items + i * DIGEST_ITEM_SIZE, pattern, shard_mask);
        uint32_t *slot = entries_slot(&segment->entries, next.fingerprint, next.shard);
        int64_t first_live = first_live_epoch(segment->settings, replaying->header.time);
        enum outcome outcome = kind == OP_CLAIM    ? claim(replaying, slot, next, first_live)
                               : kind == OP_INSERT ? insert(segment, slot, next, first_live)
                                                   : forget(segment, slot, next);
        if (outcomes) {
            outcomes[i] = (char)outcome;
        }
    }
    segment->totals.forget_serial += kind == OP_FORGET;
}

static void void_workers(struct segment *segment, const struct operation *operation) {
    for (size_t i = 0; i < operation->count; i++) {
        const char *item = operation->items + i * VOID_ITEM_SIZE;
        struct worker_state *worker = segment_find_worker(segment, load_u64(item));
        if (worker && !worker->is_void && worker->sequence == load_u32(item + 8)) {
            worker->is_void = true;
            segment->live_worker_count--;
            segment->held_count -= worker->held_count;
            worker->held_count = 0;
        }
    }
}

static void add_counts(struct segment *segment, const struct operation *operation) {
    for (size_t i = 0; i < operation->count; i++) {
        uint64_t item = load_u64(operation->items + i * sizeof item);
        segment->totals.counts[item % COUNTER_COUNT] += item / COUNTER_COUNT;
    }
}

// False if the rest of the record does not count.
static bool apply(const struct replaying *replaying, const struct operation *operation,
                  uint64_t checksum) {
    struct segment *segment = replaying->segment;
    switch (operation->kind) {
    case OP_SETTLE:
    case OP_RELEASE:
        settle_or_release(replaying, operation);
        return true;
    case OP_VOID:
        void_workers(segment, operation);
        return !segment_worker(segment, replaying->writer)->is_void;
    case OP_COUNT:
        add_counts(segment, operation);
        return true;
    case OP_GUARD:
        return operation->count == 1 && load_u64(operation->items) == segment->totals.forget_serial;
    case OP_SEAL:
        segment->next_id = checksum | 1;
        __attribute__((fallthrough));
    case OP_FOLD:
        segment->folder = replaying->header.worker;
        segment->folder_seen = replaying->header.time;
        return true;
    default:
        take_digests(replaying, operation);
        return true;
    }
}

static enum replay check_operations(const struct segment *segment, struct span operations) {
    size_t digest_count = 0;
    size_t claim_count = 0;
    for (struct operation operation; record_next_operation(&operations, &operation);) {
        digest_count += operation_has_digests(operation.kind) ? operation.count : 0;
        claim_count += operation.kind == OP_CLAIM ? operation.count : 0;
    }
    if (operations.size > 0) {
        return REPLAY_MALFORMED;
    }
    size_t most_workers = digest_count > 0 ? MAX_ENTRY_TAG : MAX_ENTRIES;
    bool fits = segment->entries.count + digest_count <= MAX_ENTRIES &&
                segment->held_count + claim_count <= MAX_OPEN_CLAIMS &&
                segment_worker_count(segment) < most_workers;
    return fits ? REPLAY_APPLIED : REPLAY_REFUSED;
}

enum replay segment_replay(struct segment *segment, struct span record, struct buffer *outcomes) {
    assert(!segment_is_sealed(segment));
    struct replaying replaying = {.segment = segment, .outcomes = outcomes};
    struct span operations = record_read(record, &replaying.header);
    const struct record_header *header = &replaying.header;
    segment->size += record.size;
    struct worker_state *writer = segment_find_worker(segment, header->worker);
    // Sequence numbers go round.
    bool is_repeat = writer && (int32_t)(header->sequence - writer->sequence) <= 0;
    if (header->segment_id != segment->id || is_repeat) {
        return REPLAY_IGNORED;
    }
    enum replay result = check_operations(segment, operations);
    if (result != REPLAY_APPLIED) {
        return result;
    }
    if (header->time < 0 || header->time >= MAX_TIME) {
        return REPLAY_MALFORMED;
    }
    if (!writer || writer->is_void) {
        writer = add_worker(segment, header->worker);
    }
    writer->sequence = header->sequence;
    writer->last_seen = header->time;
    replaying.writer = (uint32_t)(writer - segment_worker(segment, 0));
    segment->first_time = segment->first_time ? segment->first_time : header->time;

    uint64_t checksum = load_u64(record.data + record.size - JOURNAL_CHECKSUM_SIZE);
    for (struct operation operation; record_next_operation(&operations, &operation);) {
        if (!apply(&replaying, &operation, checksum)) {
            break;
        }
    }
    return REPLAY_APPLIED;
}

void segment_reserve(struct segment *segment, size_t size) {
    struct entries *entries = &segment->entries;
    entries_reserve(entries, MIN(size / DIGEST_ITEM_SIZE, MAX_ENTRIES - entries->count));
}

enum replay segment_replay_all(struct segment *segment, struct span records) {
    segment_reserve(segment, records.size);
    enum replay worst = REPLAY_APPLIED;
    while (records.size > 0 && !segment_is_sealed(segment)) {
        struct span record = {records.data, record_size(records)};
        enum replay replay = segment_replay(segment, record, NULL);
        worst = MAX(worst, replay);
        records = span_after(records, record.size);
    }
    return worst;
}

#define MAX_CHECKPOINT_SIZE (80 * MIB)

// A worker without claims is carried for this long, so that it can learn whether its last record
// counted even after the segment is gone.
#define IDLE_WORKER_LIFE (60 * SECOND)

void journal_head_encode(const struct journal_head *head, const struct settings *settings,
                         struct buffer *record) {
    record->size = 0;
    put_u64(record, settings->id);
    put_u32(record, head->first);
    put_u64(record, head->id);
    for (size_t i = 0; i < COUNTER_COUNT; i++) {
        put_u64(record, head->totals.counts[i]);
    }
    put_u64(record, head->totals.forget_serial);
    put_u32(record, head->checkpoint_size);
    put_checksum(record);
}

bool journal_head_decode(struct span record, const struct settings *settings,
                         struct journal_head *head, struct error *error) {
    struct cursor cursor = {0};
    bool ok = cursor_open(record, &cursor) && take_u64(&cursor) == settings->id;
    head->first = take_u32(&cursor);
    head->id = take_u64(&cursor);
    for (size_t i = 0; i < COUNTER_COUNT; i++) {
        head->totals.counts[i] = take_u64(&cursor);
    }
    head->totals.forget_serial = take_u64(&cursor);
    head->checkpoint_size = take_u32(&cursor);
    return (ok && !cursor.is_overrun && cursor.rest.size == 0 && head->first < INT32_MAX / 4 &&
            head->checkpoint_size <= MAX_CHECKPOINT_SIZE) ||
           fail_head_damaged(error, settings, journal_shard(settings), "malformed");
}

static bool is_carried(const struct segment *sealed, const struct worker_state *worker) {
    return !worker->is_void && (worker->held_count > 0 ||
                                llabs(sealed->folder_seen - worker->last_seen) < IDLE_WORKER_LIFE);
}

// Writes a record for each worker, with room for its claims, and notes where that is.
static void lay_out(const struct segment *sealed, struct buffer *checkpoint, size_t *places) {
    for (size_t i = 0; i < segment_worker_count(sealed); i++) {
        const struct worker_state *worker = segment_worker(sealed, i);
        if (is_carried(sealed, worker)) {
            record_begin(checkpoint, &(struct record_header){worker->sequence, worker->id,
                                                             worker->last_seen, sealed->next_id});
            const char *items = record_add(checkpoint, OP_CLAIM, worker->held_count);
            places[i] = (size_t)(items - checkpoint->data);
            buffer_extend(checkpoint, JOURNAL_CHECKSUM_SIZE);
        }
    }
}

// Open claims are mostly near the end.
static uint32_t first_live_claim(const struct segment *segment) {
    uint32_t position = segment->entries.count;
    for (uint32_t left = segment->held_count; left > 0;) {
        left -= entry_holder(segment, &segment->entries.items[--position]) != NULL;
    }
    return position;
}

struct journal_head checkpoint_make(const struct segment *sealed, struct buffer *checkpoint) {
    assert(segment_is_sealed(sealed));
    size_t *places = allocate(segment_worker_count(sealed), sizeof *places);
    checkpoint->size = 0;
    lay_out(sealed, checkpoint, places);
    for (uint32_t i = first_live_claim(sealed); i < sealed->entries.count; i++) {
        const struct entry *entry = &sealed->entries.items[i];
        if (entry_holder(sealed, entry)) {
            assert(checkpoint->data);
            struct digest digest = entry_digest(entry);
            store_digest_item(checkpoint->data + places[entry->tag], &digest, entry->is_forgotten);
            places[entry->tag] += DIGEST_ITEM_SIZE;
        }
    }
    checkpoint->size = 0;
    for (size_t i = 0; i < segment_worker_count(sealed); i++) {
        if (places[i] > 0) {
            size_t start = checkpoint->size;
            checkpoint->size = places[i];
            record_end(checkpoint, start);
        }
    }
    free(places);
    return (struct journal_head){sealed->number + 1, sealed->next_id, sealed->totals,
                                 (uint32_t)checkpoint->size};
}

bool checkpoint_replay(const struct journal_head *head, struct span checkpoint,
                       const struct settings *settings, struct segment *segment) {
    *segment = (struct segment){settings, head->first, head->id, .totals = head->totals};
    if (!records_are_intact(checkpoint) ||
        segment_replay_all(segment, checkpoint) != REPLAY_APPLIED || segment_is_sealed(segment)) {
        return false;
    }
    segment->carried_count = segment->entries.count;
    segment->size = 0;
    segment->first_time = 0;
    return true;
}

void segment_init_next(struct segment *next, const struct segment *sealed) {
    struct buffer checkpoint = {0};
    struct journal_head head = checkpoint_make(sealed, &checkpoint);
    bool ok = checkpoint_replay(&head, buffer_span(&checkpoint), sealed->settings, next);
    assert(ok && next->held_count == sealed->held_count);
    (void)ok;
    buffer_free(&checkpoint);
    next->folder = sealed->folder;
    next->folder_seen = sealed->folder_seen;
}

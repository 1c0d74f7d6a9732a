// Lines go through passes until each has a final verdict. A pass
//
//   1. looks the pending lines up: in the journal as far as it has been read, then in the shards;
//   2. sends a request about those that the task acts on, and takes their verdicts from its replay.
//
// A line stays pending if its request did not count. A claim or an insert does not first read the
// journal on, since its own record will. So its first pass may see lines as taken that have since
// been given up or forgotten, and those stay pending too.
#include "engine/classify.h"

#include <limits.h>

// Looking lines up in the journal

#define PREFETCH_DISTANCE 48
#define ROUND_SIZE 256

struct lookup {
    const struct owner *owner;
    const struct query *query;
    int64_t first_live_epoch;
    uint8_t *livenesses; // for each worker, so that each is asked once; NULL until one is
    bool has_met_dead;
};

static bool is_dead(struct lookup *lookup, const struct segment *segment, uint32_t index) {
    if (!lookup->livenesses) {
        lookup->livenesses = allocate(segment_worker_count(segment), 1);
    }
    if (lookup->livenesses[index] == LIVENESS_UNKNOWN) {
        const struct worker_state *worker = segment_worker(segment, index);
        bool has_ended = owner_takes_for_dead(lookup->owner, worker, lookup->query->now);
        lookup->livenesses[index] = has_ended ? LIVENESS_DEAD : LIVENESS_ALIVE;
        lookup->has_met_dead |= has_ended;
    }
    return lookup->livenesses[index] == LIVENESS_DEAD;
}

// Of an entry that is held in the open segment. Those of the sealed one have been carried there.
static enum presence presence_of_claim(struct lookup *lookup, const struct segment *open,
                                       const struct entry *entry) {
    enum task task = lookup->query->task;
    const struct worker_state *holder = entry_holder(open, entry);
    if (task == TASK_FORGET) {
        return URL_BUSY; // even a lapsed claim could still be settled
    }
    if (!holder || task == TASK_LOOK || task == TASK_INSERT || is_dead(lookup, open, entry->tag)) {
        return URL_ABSENT;
    }
    return holder->id == lookup->owner->id ? URL_OWN : URL_BUSY;
}

static inline enum presence presence_in(struct lookup *lookup, const struct segment *segment,
                                        const struct digest *digest) {
    const struct entry *entry = entries_find(&segment->entries, digest->fingerprint, digest->shard);
    if (!entry) {
        return URL_ABSENT;
    }
    if (entry_is_remembered(segment, entry, lookup->first_live_epoch)) {
        return segment_epochs(segment)[entry->tag] >= lookup->query->lasting_epoch
                   ? URL_KNOWN
                   : URL_KNOWN_EARLIER;
    }
    enum presence presence = entry->state == ENTRY_HELD && !segment_is_sealed(segment)
                                 ? presence_of_claim(lookup, segment, entry)
                                 : URL_ABSENT;
    // What a carried claim has of a forget lies beneath it too, where a merge may have undone it.
    bool is_carried = entry < segment->entries.items + segment->carried_count;
    bool is_forgotten = is_carried ? entry_forgets(entry) : entry->is_forgotten;
    return presence == URL_ABSENT && is_forgotten ? URL_FORGOTTEN : presence;
}

// Whether a line has an entry cannot be predicted, so a round first sifts its lines without a
// branch.
static void search(struct lookup *lookup, const struct segment *segment, struct query *query) {
    const struct entries entries = segment->entries;
    const struct digest *digests = query->work->digests;
    uint8_t *presences = query->presences;
    uint32_t *lines = query->lines;
    size_t count = query->count;
    if (entries.count == 0) {
        return;
    }
    size_t kept = 0;
    for (size_t first = 0, end; first < count; first = end) {
        uint32_t likely[ROUND_SIZE];
        size_t likely_count = 0;
        end = MIN(first + ROUND_SIZE, count);
        for (size_t i = first; i < end; i++) {
            entries_prefetch(&entries,
                             digests[lines[MIN(i + PREFETCH_DISTANCE, count - 1)]].fingerprint);
            likely[likely_count] = lines[i];
            likely_count += entries_may_have(&entries, digests[lines[i]].fingerprint);
            presences[lines[i]] = URL_ABSENT;
        }
        for (size_t i = 0; i < likely_count; i++) {
            presences[likely[i]] = (uint8_t)presence_in(lookup, segment, &digests[likely[i]]);
        }
        for (size_t i = first; i < end; i++) {
            lines[kept] = lines[i];
            kept += presences[lines[i]] == URL_ABSENT;
        }
    }
    query->count = kept;
}

// Sets the presences of the lines that the journal knows, and leaves the others in the query, for
// the scheme. A dead worker's claims count for nothing. Returns whether it has met any.
static bool look_up_in_journal(const struct mirror *mirror, const struct owner *owner,
                               struct query *query) {
    struct lookup lookup = {owner, query, first_live_epoch(mirror->settings, query->now),
                            .livenesses = NULL};
    search(&lookup, &mirror->open, query);
    search(&lookup, &mirror->sealed, query);
    free(lookup.livenesses);
    return lookup.has_met_dead;
}

// Requests: asking the journal to claim, insert or forget lines

// Beside enum verdict, while a line waits for the journal's answer.
#define VERDICT_PENDING UINT8_MAX

// A line is not sent if the same one was, and no other has taken its place here since.
#define RECENT_COUNT 2048

// All workers may send at once, and everyone must then read it all.
#define MOST_LINES_IN_FLIGHT ((size_t)1 << 19)
#define FEWEST_REQUEST_COUNT ((size_t)4096)

// With many workers, a large request first leaves them the time to read one like it.
#define FEWEST_PACED_WORKERS 16
#define LINES_READ_PER_MICROSECOND 25

#define WAITING_PAUSE (10 * MILLISECOND)

static const uint8_t verdict_of_presence[] = {
    [URL_ABSENT] = VERDICT_NEW,         [URL_FORGOTTEN] = VERDICT_NEW, [URL_KNOWN] = VERDICT_SEEN,
    [URL_KNOWN_EARLIER] = VERDICT_SEEN, [URL_BUSY] = VERDICT_BUSY,     [URL_OWN] = VERDICT_OWN,
};

static const struct {
    unsigned presences; // a bit for each on which the task acts
    enum operation_kind kind;
    uint8_t verdicts[OUTCOME_HELD_BY_WRITER + 1]; // for each outcome
} tasks[TASK_PREVIEW + 1] = {
    [TASK_CLAIM] = {1 << URL_ABSENT | 1 << URL_FORGOTTEN,
                    OP_CLAIM,
                    {[OUTCOME_TAKEN] = VERDICT_NEW,
                     [OUTCOME_NEEDLESS] = VERDICT_SEEN,
                     [OUTCOME_HELD_BY_OTHER] = VERDICT_BUSY,
                     [OUTCOME_HELD_BY_WRITER] = VERDICT_OWN}},
    [TASK_INSERT] = {1 << URL_ABSENT | 1 << URL_FORGOTTEN | 1 << URL_KNOWN_EARLIER,
                     OP_INSERT,
                     {[OUTCOME_TAKEN] = VERDICT_NEW, [OUTCOME_NEEDLESS] = VERDICT_SEEN}},
    [TASK_FORGET] = {1 << URL_KNOWN | 1 << URL_BUSY,
                     OP_FORGET,
                     {[OUTCOME_TAKEN] = VERDICT_SEEN, [OUTCOME_NEEDLESS] = VERDICT_NEW}},
};

// Repeats would only lengthen the journal. They stay pending, and are found there afterwards.
static size_t drop_repeats(const struct digest *digests, uint32_t *lines, size_t count) {
    uint64_t recent[RECENT_COUNT] = {0};
    size_t kept = 0;
    for (size_t i = 0; i < count; i++) {
        uint64_t fingerprint = digests[lines[i]].fingerprint;
        lines[kept] = lines[i];
        kept += recent[fingerprint % RECENT_COUNT] != (fingerprint | 1);
        recent[fingerprint % RECENT_COUNT] = fingerprint | 1;
    }
    return kept;
}

// Gives each of the lines the verdict of its presence, or VERDICT_PENDING if the task must act on
// it. Lists those in `chosen`, but for most repeats, and returns how many. It has no branches,
// since whether a line is new cannot be predicted.
static size_t choose_lines(const struct query *query, const uint32_t *lines, size_t count,
                           uint32_t *chosen) {
    const uint8_t *presences = query->presences;
    uint8_t *verdicts = query->work->verdicts;
    unsigned acted_on = tasks[query->task].presences;
    size_t chosen_count = 0;
    for (size_t i = 0; i < count; i++) {
        uint32_t line = lines[i];
        unsigned is_chosen = acted_on >> presences[line] & 1;
        verdicts[line] =
            (uint8_t)(verdict_of_presence[presences[line]] | is_chosen * VERDICT_PENDING);
        chosen[chosen_count] = line;
        chosen_count += is_chosen;
    }
    return drop_repeats(query->work->digests, chosen, chosen_count);
}

// Each line that was taken has the next of the handles.
static void take_claims(struct writer *writer, const struct work *work, const uint32_t *lines,
                        size_t count) {
    const uint8_t *outcomes = (uint8_t *)writer->outgoing.outcomes.data;
    const claim_handle *handles = (claim_handle *)writer->outgoing.handles.data;
    for (size_t i = 0; i < count; i++) {
        work->verdicts[lines[i]] = tasks[TASK_CLAIM].verdicts[outcomes[i]];
        work->claims[lines[i]] = outcomes[i] == OUTCOME_TAKEN ? *handles++ : NO_CLAIM;
    }
    for (size_t i = 0; work->detail_size > 0 && i < count; i++) {
        if (outcomes[i] == OUTCOME_TAKEN) {
            memcpy(claim_detail(&writer->mirror->claims, work->claims[lines[i]]),
                   work_detail(work, lines[i]), work->detail_size);
        }
    }
}

// For an insert or a forget. If its record has counted unseen, the lookup is the best guess.
static void take_outcomes(struct writer *writer, const struct query *query, const uint32_t *lines,
                          size_t count) {
    const struct buffer *outcomes = &writer->outgoing.outcomes;
    uint64_t changed_count = 0;
    for (size_t i = 0; i < count; i++) {
        uint8_t outcome = outcomes->size >= count ? (uint8_t)outcomes->data[i] : OUTCOME_TAKEN;
        enum presence presence = query->presences[lines[i]];
        query->work->verdicts[lines[i]] =
            presence == URL_KNOWN_EARLIER ? VERDICT_SEEN : tasks[query->task].verdicts[outcome];
        changed_count += outcome == OUTCOME_TAKEN && presence != URL_BUSY;
    }
    if (query->task == TASK_FORGET) {
        writer_note_forgotten(writer, changed_count);
    }
}

static void let_others_read(const struct segment *open, size_t count) {
    if (open->live_worker_count >= FEWEST_PACED_WORKERS && count >= FEWEST_REQUEST_COUNT) {
        clock_pause((int64_t)(MIN(count * open->live_worker_count, MOST_LINES_IN_FLIGHT) /
                              LINES_READ_PER_MICROSECOND));
    }
}

// Sends chosen lines, whose lookup was in the open segment. They stay pending unless it
// `is_answered`.
static bool send_request(struct writer *writer, const struct query *query, const uint32_t *lines,
                         size_t count, bool *is_answered, struct error *error) {
    let_others_read(&writer->mirror->open, count);
    const struct digest *digests = query->work->digests;
    const uint8_t *presences = query->presences;
    char *items = writer_begin(writer, tasks[query->task].kind, count);
    for (size_t i = 0; i < count; i++) {
        store_digest_item(items + i * DIGEST_ITEM_SIZE, &digests[lines[i]],
                          presences[lines[i]] == URL_FORGOTTEN);
    }
    if (!writer_send(writer, error)) {
        return false;
    }
    // A record can count unseen, as in a segment that is folded before it is read. Its claims then
    // have no handles, and writer_prepare() releases them.
    if (query->task == TASK_CLAIM && writer->outgoing.outcomes.size == count) {
        take_claims(writer, query->work, lines, count);
        *is_answered = true;
    } else if (query->task != TASK_CLAIM && writer->outgoing.is_applied) {
        take_outcomes(writer, query, lines, count);
        *is_answered = true;
    }
    return true;
}

// Returns once there is room for more claims, or unless it `may_wait`, once it is sure that there
// is none. Fails if there has been none for the timeout.
static bool wait_for_room(struct writer *writer, const struct owner *owner, bool may_wait,
                          struct error *error) {
    struct mirror *mirror = writer->mirror;
    const struct retry *retry = mirror->store->retry;
    for (int64_t waited = 0; mirror->open.held_count == MAX_OPEN_CLAIMS; waited += WAITING_PAUSE) {
        if (waited > 0 && !may_wait) {
            break;
        }
        if (waited > retry->timeout) {
            return fail(error,
                        "the processes that use %s hold %u claims at once, which is the limit",
                        mirror->store->description, MAX_OPEN_CLAIMS);
        }
        clock_pause(waited > 0 ? WAITING_PAUSE : 0);
        writer_note_dead(writer, owner);
        if (!observer_check(retry->observer, error) || !writer_keep_up(writer, error)) {
            return false;
        }
    }
    return true;
}

// Passes

// While requests must be small, a call looks up this many lines for each that it may send.
#define LINES_PER_SENT_LINE 4

// The lists for more lines than this are not kept from call to call.
#define MOST_IDLE_LINES 131072

// Only a forget can make a seen URL new. So a repeat may be answered from a journal that was read
// this long ago, without a round trip, and in return a forget waits a little longer for its answer.
#define FRESH_TIME (5 * MILLISECOND)
#define FORGETTING_TIME (FRESH_TIME + MILLISECOND)

struct call {
    struct query query;
    struct work *work;
    int64_t start;         // by the steady clock
    bool may_stop_early;   // by shortening the work
    bool may_wait;         // for room for claims
    bool is_current;       // the journal has been read to a point after the start
    bool has_sent_all;     // in the last pass, so that this one is for repeats, and needs no seal
    uint32_t answered_end; // no line from here on has been answered by the journal
};

void classifier_free(struct classifier *classifier) {
    buffer_free(&classifier->pending);
    buffer_free(&classifier->lines);
    buffer_free(&classifier->presences);
}

static uint32_t *pending_lines(const struct classifier *classifier) {
    return (uint32_t *)classifier->pending.data;
}

static size_t pending_count(const struct classifier *classifier) {
    return classifier->pending.size / sizeof(uint32_t);
}

// A fold changes the shards, and whoever changes them otherwise then seals a segment.
static uint64_t count_news(const struct mirror *mirror) {
    return mirror->fold_count + mirror->move_count;
}

bool classifier_refresh(struct classifier *classifier, struct error *error) {
    struct cache *cache = classifier->cache;
    if (!classifier->is_bare &&
        (!cache_read_heads(cache, 0, cache->settings->shard_count, error) ||
         (classifier->scheme->check && !classifier->scheme->check(cache, error)))) {
        return false;
    }
    classifier->news_count = count_news(classifier->mirror);
    return true;
}

// A `forget` must first shut out the settling of claims that have lapsed, which no lookup can find.
static bool catch_up(struct classifier *classifier, struct call *call, struct error *error) {
    struct writer *writer = classifier->writer;
    call->is_current = true;
    if (call->query.task == TASK_FORGET) {
        return fold_make_room(classifier->fold, pending_count(classifier), error) &&
               writer_announce(writer, OP_FORGET, error);
    }
    return writer && writer->noted_since ? writer_flush(writer, error)
                                         : mirror_poll(classifier->mirror, error);
}

// A forget waits only for the live workers of the journal, so we must be sure to be one.
static bool is_mirror_fresh(const struct classifier *classifier, const struct call *call) {
    const struct mirror *mirror = classifier->mirror;
    const struct worker_state *self = segment_find_worker(&mirror->open, mirror->claims.worker);
    return call->start - mirror->complete_at < FRESH_TIME && self && !self->is_void &&
           llabs(call->query.now - self->last_seen) < LEASE / 2;
}

static void outwait_fresh_mirrors(const struct mirror *mirror) {
    int64_t end = clock_steady() + FORGETTING_TIME;
    while (mirror->open.live_worker_count > 1 && clock_steady() < end) {
        clock_pause(MILLISECOND);
    }
}

static bool prepare(struct classifier *classifier, struct call *call, struct error *error) {
    struct writer *writer = classifier->writer;
    bool needs_room = task_writes(call->query.task) && !call->has_sent_all;
    call->has_sent_all = false;
    if (call->query.task == TASK_CLAIM &&
        !wait_for_room(writer, classifier->owner, call->may_wait, error)) {
        return false;
    }
    if (needs_room && !fold_make_room(classifier->fold,
                                      MIN(pending_count(classifier), MAX_REQUEST_COUNT), error)) {
        return false;
    }
    if (writer && !writer_prepare(writer, error)) {
        return false;
    }
    return classifier->news_count == count_news(classifier->mirror) ||
           classifier_refresh(classifier, error);
}

static bool look_up(struct classifier *classifier, struct query *query, struct error *error) {
    const struct buffer *pending = &classifier->pending;
    query->count = pending_count(classifier);
    query->lines =
        memcpy(buffer_reserve(&classifier->lines, pending->size), pending->data, pending->size);
    query->now = store_now(classifier->mirror->store);
    query->worker_count = classifier->mirror->open.live_worker_count;
    query->lasting_epoch =
        query->task == TASK_INSERT ? epoch_at(classifier->mirror->settings, query->now) : INT64_MIN;
    classifier->has_met_dead = look_up_in_journal(classifier->mirror, classifier->owner, query);
    return query->count == 0 || classifier->scheme->look_up(classifier->cache, query, error);
}

static bool is_room_scarce(const struct classifier *classifier) {
    return classifier->fold->full_store_limit > 0 || are_claims_scarce(&classifier->mirror->open);
}

// The most lines that one request should have now.
static size_t most_to_send(const struct classifier *classifier, enum task task) {
    const struct segment *open = &classifier->mirror->open;
    size_t share = MAX(MOST_LINES_IN_FLIGHT / (open->live_worker_count + 1), FEWEST_REQUEST_COUNT);
    size_t free_claims = task == TASK_CLAIM ? MAX_OPEN_CLAIMS - open->held_count : SIZE_MAX;
    size_t full_store_limit = classifier->fold->full_store_limit;
    size_t room = full_store_limit ? full_store_limit / 2 : SIZE_MAX;
    return MIN(MIN(share, MAX_REQUEST_COUNT), MIN(free_claims, room));
}

// Leaves the lines from `end` on to another call, so that those before are delivered first.
static bool stop_early(struct call *call, uint32_t end) {
    bool may_stop = call->may_stop_early && call->answered_end > 0 && call->answered_end <= end;
    if (may_stop) {
        call->work->count = end;
    }
    return may_stop;
}

// After a request that has failed. A fold makes room in a full store.
static bool recover(struct classifier *classifier, struct call *call, uint32_t line,
                    struct error *error) {
    if (error->kind != ERROR_NO_ROOM || !fold_note_full_store(classifier->fold)) {
        return false;
    }
    return stop_early(call, line) || fold_now(classifier->fold, error);
}

// Stops at the first request that does not count, and when the segment ends.
static bool send_chosen(struct classifier *classifier, struct call *call, const uint32_t *lines,
                        size_t count, struct error *error) {
    if (call->query.task == TASK_CLAIM && classifier->has_met_dead) {
        writer_note_dead(classifier->writer, classifier->owner);
    }
    uint64_t move_count = classifier->mirror->move_count;
    for (size_t size; count > 0; lines += size, count -= size) {
        size = MIN(count, most_to_send(classifier, call->query.task));
        bool is_full = fold_would_overrun(classifier->fold, size);
        if ((is_full || is_room_scarce(classifier)) && stop_early(call, *lines)) {
            break;
        }
        if (is_full || size == 0 || move_count != classifier->mirror->move_count) {
            return true;
        }
        bool is_answered = false;
        if (!send_request(classifier->writer, &call->query, lines, size, &is_answered, error)) {
            return recover(classifier, call, *lines, error);
        }
        if (!is_answered) {
            return true;
        }
        call->is_current = true;
        call->answered_end = MAX(call->answered_end, lines[size - 1] + 1);
        classifier->fold->full_store_count = 0;
    }
    call->has_sent_all = true;
    return true;
}

// `doubted` has a bit for each verdict that is not final either.
static void keep_pending(struct classifier *classifier, const struct call *call, unsigned doubted) {
    const uint8_t *verdicts = call->query.work->verdicts;
    uint32_t end = call->work->count;
    uint32_t *lines = pending_lines(classifier);
    size_t kept = 0;
    for (size_t i = 0, count = pending_count(classifier); i < count && lines[i] < end; i++) {
        unsigned verdict = verdicts[lines[i]];
        lines[kept] = lines[i];
        kept += (verdict == VERDICT_PENDING) | (doubted >> verdict % CHAR_BIT & 1);
    }
    classifier->pending.size = kept * sizeof *lines;
}

// After a lookup in a journal that was not current, only "seen" is final, and only if nothing has
// been forgotten or folded since.
static bool run_pass(struct classifier *classifier, struct call *call, struct error *error) {
    const struct mirror *mirror = classifier->mirror;
    if (!prepare(classifier, call, error) || !look_up(classifier, &call->query, error)) {
        return false;
    }
    bool was_current = call->is_current;
    uint64_t forget_serial = mirror->open.totals.forget_serial;
    uint64_t fold_count = mirror->fold_count;
    uint32_t *chosen = (uint32_t *)classifier->lines.data;
    size_t count =
        choose_lines(&call->query, pending_lines(classifier), pending_count(classifier), chosen);
    if (!call->may_wait && mirror->open.held_count == MAX_OPEN_CLAIMS) {
        for (size_t i = 0; i < count; i++) {
            call->work->verdicts[chosen[i]] = VERDICT_NO_ROOM;
        }
    } else if (count > 0 && !send_chosen(classifier, call, chosen, count, error)) {
        return false;
    }
    bool needs_no_news = count == 0 && is_mirror_fresh(classifier, call) &&
                         work_count_verdicts(call->work, VERDICT_SEEN) == call->work->count;
    if (!call->is_current && !needs_no_news && !catch_up(classifier, call, error)) {
        return false;
    }
    unsigned doubted = 1U << VERDICT_BUSY | 1U << VERDICT_OWN;
    if (forget_serial != mirror->open.totals.forget_serial || fold_count != mirror->fold_count) {
        doubted |= 1U << VERDICT_SEEN;
    }
    keep_pending(classifier, call, was_current ? 0 : doubted);
    return true;
}

static bool classify_pending(struct classifier *classifier, enum task task, struct work *work,
                             enum scope scope, struct error *error) {
    if (pending_count(classifier) == 0) {
        return true;
    }
    struct call call = {{task, .work = work, .is_bare = classifier->is_bare},
                        work,
                        clock_steady(),
                        .may_stop_early = scope == SCOPE_SOME,
                        .may_wait = scope != SCOPE_AT_ONCE};
    call.query.presences = (uint8_t *)buffer_reserve(&classifier->presences, work->count);
    if (task != TASK_CLAIM && task != TASK_INSERT && !catch_up(classifier, &call, error)) {
        return false;
    }
    for (struct conflicts conflicts = {0};;) {
        size_t count_before = pending_count(classifier);
        if (!run_pass(classifier, &call, error)) {
            return false;
        }
        if (pending_count(classifier) == 0) {
            return true;
        }
        if (pending_count(classifier) < count_before) {
            conflicts.count = 0;
        }
        if (!retry_after_conflict(classifier->mirror->store->retry, &conflicts, error)) {
            return false;
        }
    }
}

bool classify(struct classifier *classifier, enum task task, enum scope scope, struct work *work,
              struct error *error) {
    assert(classifier->writer || !task_writes(task));
    if (scope == SCOPE_SOME && task_writes(task) && is_room_scarce(classifier)) {
        size_t most_lines = LINES_PER_SENT_LINE * most_to_send(classifier, TASK_INSERT);
        work->count = (uint32_t)MIN(work->count, most_lines);
    }
    classifier->pending.size = 0;
    uint32_t *lines = (uint32_t *)buffer_reserve(&classifier->pending, work->count * sizeof *lines);
    size_t count = 0;
    for (uint32_t line = 0, end = work->count; line < end; line++) {
        lines[count] = line;
        count += scope != SCOPE_NEW || work->verdicts[line] == VERDICT_NEW;
        work->claims[line] = NO_CLAIM;
    }
    classifier->pending.size = count * sizeof *lines;
    if (scope == SCOPE_ALL) {
        memset(work->absent_since, 0, work->count * sizeof *work->absent_since);
    }
    bool ok = classify_pending(classifier, task, work, scope, error);
    if (ok && task == TASK_FORGET) {
        outwait_fresh_mirrors(classifier->mirror);
    }
    if (work->count > MOST_IDLE_LINES) {
        classifier_free(classifier);
    }
    return ok;
}

bool classify_lapsed(struct classifier *classifier, struct work *work, struct error *error) {
    struct mirror *mirror = classifier->mirror;
    classifier->pending.size = 0;
    for (uint32_t line = 0; line < work->count; line++) {
        claim_handle *claim = &work->claims[line];
        if (*claim != NO_CLAIM && !claim_is_live(&mirror->claims, &mirror->open, *claim)) {
            writer_note_ends(classifier->writer, claim, 1, false);
            *claim = NO_CLAIM;
            buffer_append(&classifier->pending, &line, sizeof line);
        }
    }
    return classify_pending(classifier, TASK_CLAIM, work, SCOPE_ALL, error);
}

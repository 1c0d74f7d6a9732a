#include "engine/request.h"

#include <sys/param.h>

// A line is not sent if the same one was, and no other has taken its place here since.
#define RECENT_COUNT 2048
#define FEW_RECENT_COUNT 64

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
                    {VERDICT_NEW, VERDICT_SEEN, VERDICT_BUSY, VERDICT_OWN}},
    [TASK_INSERT] = {1 << URL_ABSENT | 1 << URL_FORGOTTEN | 1 << URL_KNOWN_EARLIER,
                     OP_INSERT,
                     {VERDICT_NEW, VERDICT_SEEN}},
    [TASK_FORGET] = {1 << URL_KNOWN, OP_FORGET, {VERDICT_SEEN, VERDICT_NEW}},
};

// Repeats would only lengthen the journal. They stay pending, and are found there afterwards.
static size_t drop_repeats(const struct digest *digests, uint32_t *lines, size_t count) {
    uint64_t recent[RECENT_COUNT];
    size_t mask = (count < RECENT_COUNT / 8 ? FEW_RECENT_COUNT : RECENT_COUNT) - 1;
    memset(recent, 0, (mask + 1) * sizeof *recent);
    size_t kept = 0;
    for (size_t i = 0; i < count; i++) {
        uint64_t fingerprint = digests[lines[i]].fingerprint;
        lines[kept] = lines[i];
        kept += recent[fingerprint & mask] != (fingerprint | 1);
        recent[fingerprint & mask] = fingerprint | 1;
    }
    return kept;
}

// Without branches, since whether a line is new cannot be predicted.
size_t request_choose(const struct query *query, const uint32_t *lines, size_t count,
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

// Returns how many lines changed their state. With no outcomes, all are taken to have.
static size_t take_outcomes(const struct query *query, const uint32_t *lines, size_t count,
                            const uint8_t *outcomes) {
    const uint8_t *verdict_of_outcome = tasks[query->task].verdicts;
    const uint8_t *presences = query->presences;
    uint8_t *verdicts = query->work->verdicts;
    size_t taken_count = 0;
    for (size_t i = 0; i < count; i++) {
        uint8_t outcome = outcomes ? outcomes[i] : OUTCOME_TAKEN;
        verdicts[lines[i]] =
            presences[lines[i]] == URL_KNOWN_EARLIER ? VERDICT_SEEN : verdict_of_outcome[outcome];
        taken_count += outcome == OUTCOME_TAKEN;
    }
    return taken_count;
}

static void let_others_read(const struct segment *open, size_t count) {
    if (open->live_worker_count >= FEWEST_PACED_WORKERS && count >= FEWEST_REQUEST_COUNT) {
        clock_pause((int64_t)(MIN(count * open->live_worker_count, MOST_LINES_IN_FLIGHT) /
                              LINES_READ_PER_MICROSECOND));
    }
}

bool request_send(struct writer *writer, const struct query *query, const uint32_t *lines,
                  size_t count, bool *is_answered, struct error *error) {
    let_others_read(&writer->mirror->open, count);
    uint64_t forget_serial = writer->mirror->open.totals.forget_serial;
    const struct digest *digests = query->work->digests;
    const uint8_t *presences = query->presences;
    char *items = writer_begin(writer, tasks[query->task].kind, count);
    for (size_t i = 0; i < count; i++) {
        store_digest_item(items + i * DIGEST_ITEM_SIZE, &digests[lines[i]],
                          presences[lines[i]] == URL_FORGOTTEN);
    }
    if (!writer_send(writer, is_answered, error)) {
        return false;
    }
    // A record can count unseen, as in a segment that is folded before it is read. Its claims are
    // then unknown ones, which writer_prepare() releases; for other tasks the lookup is the best
    // guess.
    bool has_outcomes = writer->outcomes.size >= count;
    *is_answered &= has_outcomes || query->task != TASK_CLAIM;
    if (*is_answered) {
        size_t taken_count = take_outcomes(query, lines, count,
                                           has_outcomes ? (uint8_t *)writer->outcomes.data : NULL);
        writer_note_claims(writer, query->task == TASK_CLAIM ? taken_count : 0, forget_serial);
    }
    return true;
}

bool request_wait_for_room(struct writer *writer, const struct owner *owner, struct error *error) {
    struct mirror *mirror = writer->mirror;
    const struct retry *retry = mirror->store->retry;
    for (int64_t waited = 0; mirror->open.held_count == MAX_OPEN_CLAIMS; waited += WAITING_PAUSE) {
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

size_t request_limit(const struct segment *open, enum task task) {
    size_t share = MAX(MOST_LINES_IN_FLIGHT / (open->live_worker_count + 1), FEWEST_REQUEST_COUNT);
    return MIN(MIN(share, MAX_REQUEST_COUNT),
               task == TASK_CLAIM ? MAX_OPEN_CLAIMS - open->held_count : SIZE_MAX);
}

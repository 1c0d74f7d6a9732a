#include "engine/judge.h"

#include "base/memory.h"
#include "engine/engine.h"
#include "engine/lookup.h"

#include <assert.h>
#include <limits.h>
#include <stdlib.h>
#include <sys/param.h>

// A line is not sent if the same one was, and no other has taken its place here since.
#define RECENT_COUNT 2048

// One try at the lines that are pending.
struct pass {
    struct query query;
    bool is_fresh;    // the journal has been read to a point after the work arrived
    uint32_t *chosen; // the lines to send
    size_t chosen_count;
    size_t sent_count;
};

// Beside enum presence.
enum {
    LINE_CHOSEN = 0x40, // or a repeat of one that is
    LINE_DECIDED = 0x80,
};

void judge_free(struct judge *judge) {
    struct buffer *buffers[] = {&judge->pending, &judge->scratch,  &judge->presences,
                                &judge->items,   &judge->outcomes, &judge->dead};
    for (size_t i = 0; i < COUNT_OF(buffers); i++) {
        buffer_free(buffers[i]);
    }
}

static uint32_t *pending_lines(const struct judge *judge) {
    return (uint32_t *)judge->pending.data;
}

static size_t pending_count(const struct judge *judge) {
    return judge->pending.size / sizeof(uint32_t);
}

bool judge_refresh(struct judge *judge, struct error *error) {
    judge->fold_count = judge->mirror->fold_count;
    return judge->is_bare || cache_refresh(judge->cache, error);
}

static bool catch_up(struct judge *judge, struct error *error) {
    return judge->writer && judge->writer->noted_since ? writer_flush(judge->writer, error)
                                                       : mirror_poll(judge->mirror, error);
}

static bool prepare(struct judge *judge, enum task task, struct error *error) {
    return (!task_writes(task) || fold_make_room(judge->fold, error)) &&
           (!judge->writer || writer_prepare(judge->writer, error)) &&
           ((judge->fold_count == judge->mirror->fold_count &&
             !judge->cache->has_untrusted_heads) ||
            judge_refresh(judge, error));
}

static bool look_up(struct judge *judge, struct query *query, struct error *error) {
    struct conflicts conflicts = {0};
    for (;;) {
        query->count = pending_count(judge);
        query->lines = memcpy(buffer_reserve(&judge->scratch, judge->pending.size),
                              judge->pending.data, judge->pending.size);
        query->now = store_now(judge->mirror->store);
        judge->dead.size = 0;
        lookup_in_journal(judge->mirror, judge->owner, query, &judge->dead);
        bool is_stale = false;
        if (query->count > 0 && !judge->scheme->look_up(judge->cache, query, &is_stale, error)) {
            return false;
        }
        // The script makes its bitmap only as long as it has to.
        if (!is_stale || judge->is_bare) {
            return true;
        }
        if (!cache_refresh(judge->cache, error) ||
            !retry_after_conflict(judge->mirror->store->retry, &conflicts, error)) {
            return false;
        }
    }
}

static const uint8_t verdict_of[] = {
    [URL_ABSENT] = VERDICT_NEW,         [URL_FORGOTTEN] = VERDICT_NEW, [URL_KNOWN] = VERDICT_SEEN,
    [URL_KNOWN_EARLIER] = VERDICT_SEEN, [URL_BUSY] = VERDICT_BUSY,     [URL_OWN] = VERDICT_OWN,
};

// A bit for each presence on which a task acts.
static const unsigned acts_on[] = {
    [TASK_CLAIM] = 1 << URL_ABSENT | 1 << URL_FORGOTTEN,
    [TASK_INSERT] = 1 << URL_ABSENT | 1 << URL_FORGOTTEN | 1 << URL_KNOWN_EARLIER,
    [TASK_FORGET] = 1 << URL_KNOWN,
    [TASK_LOOK] = 0,
    [TASK_PREVIEW] = 0,
};

// Gives each line the verdict of its lookup, and chooses those that the task acts on.
static void choose(struct judge *judge, struct pass *pass) {
    const struct work work = *pass->query.work;
    const uint32_t *lines = pending_lines(judge);
    size_t count = pending_count(judge);
    uint8_t *presences = pass->query.presences;
    unsigned acted_on = acts_on[pass->query.task];
    uint32_t *chosen = pass->chosen = (uint32_t *)judge->scratch.data;
    size_t chosen_count = 0;
    for (size_t i = 0; i < count; i++) {
        work.verdicts[lines[i]] = verdict_of[presences[lines[i]]];
        chosen[chosen_count] = lines[i];
        chosen_count += acted_on >> presences[lines[i]] & 1;
    }
    uint64_t recent[RECENT_COUNT];
    size_t recent_mask = (chosen_count < RECENT_COUNT / 8 ? RECENT_COUNT / 32 : RECENT_COUNT) - 1;
    memset(recent, 0, (recent_mask + 1) * sizeof *recent);
    pass->chosen_count = 0;
    for (size_t i = 0; i < chosen_count; i++) {
        uint64_t fingerprint = work.digests[chosen[i]].fingerprint;
        presences[chosen[i]] |= LINE_CHOSEN;
        chosen[pass->chosen_count] = chosen[i];
        pass->chosen_count += recent[fingerprint & recent_mask] != (fingerprint | 1);
        recent[fingerprint & recent_mask] = fingerprint | 1;
    }
}

static void take_outcomes(struct judge *judge, const struct pass *pass, const uint32_t *lines,
                          size_t count, uint64_t forget_serial) {
    static const uint8_t verdicts[][OUTCOME_HELD_BY_WRITER + 1] = {
        [TASK_CLAIM] = {VERDICT_NEW, VERDICT_SEEN, VERDICT_BUSY, VERDICT_OWN},
        [TASK_INSERT] = {VERDICT_NEW, VERDICT_SEEN},
        [TASK_FORGET] = {VERDICT_SEEN, VERDICT_NEW},
    };
    const struct query *query = &pass->query;
    // Without outcomes, the segment was gone before it could be read. The lookup is the best guess.
    const uint8_t *outcomes =
        judge->outcomes.size >= count ? (uint8_t *)judge->outcomes.data : NULL;
    size_t taken_count = 0;
    for (size_t i = 0; i < count; i++) {
        uint8_t outcome = outcomes ? outcomes[i] : OUTCOME_TAKEN;
        if (query->presences[lines[i]] != (URL_KNOWN_EARLIER | LINE_CHOSEN)) {
            query->work->verdicts[lines[i]] = verdicts[query->task][outcome];
        }
        query->presences[lines[i]] = LINE_DECIDED;
        taken_count += outcome == OUTCOME_TAKEN;
    }
    if (query->task == TASK_CLAIM) {
        writer_note_claims(judge->writer, taken_count, forget_serial);
    }
}

// Sends the next of the chosen lines. `sent_count` stays if they must be looked up again.
static bool send_request(struct judge *judge, struct pass *pass, struct error *error) {
    static const enum operation_kind kinds[] = {
        [TASK_CLAIM] = OP_CLAIM, [TASK_INSERT] = OP_INSERT, [TASK_FORGET] = OP_FORGET};
    const struct query *query = &pass->query;
    const uint32_t *lines = pass->chosen + pass->sent_count;
    size_t count = MIN(pass->chosen_count - pass->sent_count, MAX_REQUEST_COUNT);
    const struct segment *open = &judge->mirror->open;
    if (query->task == TASK_CLAIM &&
        open->held_count + count >
            MAX_OPEN_CLAIMS + judge->writer->settled.size / sizeof(struct digest)) {
        return fail(error, "the processes that use %s hold more than %u claims at once",
                    judge->mirror->store->description, MAX_OPEN_CLAIMS);
    }
    judge->items.size = judge->outcomes.size = 0;
    char *items = buffer_extend(&judge->items, count * DIGEST_ITEM_SIZE);
    for (size_t i = 0; i < count; i++) {
        store_digest_item(items + i * DIGEST_ITEM_SIZE, &query->work->digests[lines[i]],
                          query->presences[lines[i]] == (URL_FORGOTTEN | LINE_CHOSEN));
    }
    uint64_t forget_serial = open->totals.forget_serial;
    enum delivery delivery;
    struct request request = {kinds[query->task], buffer_span(&judge->items), &judge->outcomes};
    if (!writer_send(judge->writer, &request, &delivery, error)) {
        return false;
    }
    // Claims without outcomes are unknown ones, which writer_prepare() releases.
    if (delivery == RECORD_APPLIED &&
        (query->task != TASK_CLAIM || judge->outcomes.size >= count)) {
        take_outcomes(judge, pass, lines, count, forget_serial);
        pass->sent_count += count;
        pass->is_fresh = true;
    }
    return true;
}

// A `forget` is sent even if it finds nothing, for the sake of a claim that has lapsed unsettled.
static bool act(struct judge *judge, struct pass *pass, bool *is_complete, struct error *error) {
    const struct worker_state *dead = (struct worker_state *)judge->dead.data;
    for (size_t i = 0; pass->query.task == TASK_CLAIM && i < judge->dead.size / sizeof *dead; i++) {
        writer_note_void(judge->writer, &dead[i]);
    }
    *is_complete = true;
    if (pass->chosen_count == 0 && pass->query.task != TASK_FORGET) {
        bool was_fresh = pass->is_fresh;
        pass->is_fresh = true;
        return was_fresh || catch_up(judge, error);
    }
    uint64_t move_count = judge->mirror->move_count;
    do {
        uint32_t sequence = judge->writer->sequence;
        size_t sent_count = pass->sent_count;
        if (!send_request(judge, pass, error)) {
            return false;
        }
        *is_complete = judge->writer->last_applied > sequence &&
                       (pass->sent_count > sent_count || pass->chosen_count == 0);
    } while (*is_complete && pass->sent_count < pass->chosen_count &&
             judge->mirror->move_count == move_count);
    return true;
}

// Keeps the lines that were not sent after all, and those with a bit in `doubted` for their
// presence.
static void keep_pending(struct judge *judge, const uint8_t *presences, unsigned doubted) {
    uint32_t *lines = pending_lines(judge);
    size_t kept = 0;
    for (size_t i = 0, count = pending_count(judge); i < count; i++) {
        unsigned presence = presences[lines[i]];
        unsigned is_doubted =
            presence < LINE_CHOSEN ? doubted >> presence & 1 : presence < LINE_DECIDED;
        lines[kept] = lines[i];
        kept += is_doubted;
    }
    judge->pending.size = kept * sizeof *lines;
}

// Claims and inserts go by the journal as it was last read, and read on with their own record.
// What that shows may have freed a line that looked busy or seen, which is then looked up again.
static bool run_pass(struct judge *judge, struct pass *pass, bool *is_complete,
                     struct error *error) {
    const struct mirror *mirror = judge->mirror;
    if (!prepare(judge, pass->query.task, error) || !look_up(judge, &pass->query, error)) {
        return false;
    }
    bool was_fresh = pass->is_fresh;
    uint64_t forget_serial = mirror->open.totals.forget_serial;
    uint64_t fold_count = mirror->fold_count;
    pass->sent_count = 0;
    choose(judge, pass);
    if (!act(judge, pass, is_complete, error)) {
        return false;
    }
    bool doubts_all = !pass->is_fresh || forget_serial != mirror->open.totals.forget_serial ||
                      fold_count != mirror->fold_count;
    unsigned doubted = was_fresh ? 0 : doubts_all ? ~0U : 1U << URL_BUSY | 1U << URL_OWN;
    keep_pending(judge, pass->query.presences,
                 *is_complete || pass->query.task != TASK_FORGET ? doubted : ~0U);
    return true;
}

static bool judge_pending(struct judge *judge, enum task task, const struct work *work,
                          struct error *error) {
    struct pass pass = {
        .query = {task, work,
                  .presences = (uint8_t *)buffer_reserve(&judge->presences, work->count)}};
    pass.is_fresh = task != TASK_CLAIM && task != TASK_INSERT;
    if (pass.is_fresh && !catch_up(judge, error)) {
        return false;
    }
    struct conflicts conflicts = {0};
    for (bool has_made_room = false; pending_count(judge) > 0;) {
        bool is_complete = false;
        pass.sent_count = 0;
        if (run_pass(judge, &pass, &is_complete, error)) {
            if (!is_complete &&
                !retry_after_conflict(judge->mirror->store->retry, &conflicts, error)) {
                return false;
            }
        } else if (error->kind != ERROR_NO_ROOM || (has_made_room && pass.sent_count == 0) ||
                   !task_writes(task) || !fold_for_full_store(judge->fold, error)) {
            return false;
        } else {
            has_made_room = true;
            if (pass.sent_count > 0) {
                keep_pending(judge, pass.query.presences, ~0U);
            }
        }
    }
    return true;
}

bool judge_work(struct judge *judge, enum task task, const struct work *work, struct error *error) {
    assert(judge->writer || !task_writes(task));
    judge->pending.size = 0;
    uint32_t *lines = buffer_extend(&judge->pending, work->count * sizeof *lines);
    for (uint32_t line = 0; line < work->count; line++) {
        lines[line] = line;
    }
    return work->count == 0 || judge_pending(judge, task, work, error);
}

// A line whose claim had lapsed may have been claimed again for a repeat of it.
bool judge_lapsed(struct judge *judge, const struct work *work, struct error *error) {
    if (!writer_prepare(judge->writer, error)) {
        return false;
    }
    const struct segment *open = &judge->mirror->open;
    uint8_t *is_met = allocate(open->entries.count / CHAR_BIT + 1, 1);
    judge->pending.size = 0;
    for (uint32_t line = 0; line < work->count; line++) {
        if (work->verdicts[line] != VERDICT_NEW) {
            continue;
        }
        const struct entry *entry = entries_find(&open->entries, work->digests[line].fingerprint,
                                                 work->digests[line].shard);
        const struct worker_state *holder = entry ? entry_holder(open, entry) : NULL;
        if (holder && holder->id == judge->owner->id &&
            isclr(is_met, entry - open->entries.items)) {
            setbit(is_met, entry - open->entries.items);
        } else {
            buffer_append(&judge->pending, &line, sizeof line);
        }
    }
    free(is_met);
    judge->writer->open_count -= MIN(pending_count(judge), judge->writer->open_count);
    return pending_count(judge) == 0 || judge_pending(judge, TASK_CLAIM, work, error);
}

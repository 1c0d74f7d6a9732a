// Lines go through passes until none is pending. A pass looks them up, and sends those that the
// task acts on. A line stays pending if its request did not count.
//
// A claim or an insert does not first read the journal on, since its own record will. So the first
// pass may see lines as taken that have since been given up or forgotten: those stay pending too.
#include "engine/classify.h"

#include "base/memory.h"
#include "engine/absorb.h"
#include "engine/lookup.h"
#include "engine/request.h"

#include <assert.h>
#include <limits.h>
#include <stdlib.h>
#include <sys/param.h>

// While requests must be small, a call looks up this many lines for each that it may send.
#define LINES_PER_SENT_LINE 4

struct call {
    struct query query;
    bool is_current;       // the journal has been read to a point after the call began
    uint32_t *count;       // of the lines that the call is for; NULL unless it may stop early
    uint32_t answered_end; // no line from here on has been answered by the journal
};

void classifier_free(struct classifier *classifier) {
    buffer_free(&classifier->pending);
    buffer_free(&classifier->lines);
    buffer_free(&classifier->presences);
    buffer_free(&classifier->dead);
}

static uint32_t *pending_lines(const struct classifier *classifier) {
    return (uint32_t *)classifier->pending.data;
}

static size_t pending_count(const struct classifier *classifier) {
    return classifier->pending.size / sizeof(uint32_t);
}

bool classifier_refresh(struct classifier *classifier, struct error *error) {
    classifier->fold_count = classifier->mirror->fold_count;
    return classifier->is_bare || cache_refresh(classifier->cache, error);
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

static bool prepare(struct classifier *classifier, enum task task, struct error *error) {
    struct writer *writer = classifier->writer;
    if ((task == TASK_CLAIM && !request_wait_for_room(writer, classifier->owner, error)) ||
        (task_writes(task) &&
         !fold_make_room(classifier->fold, pending_count(classifier), error)) ||
        (writer && !writer_prepare(writer, error))) {
        return false;
    }
    return (classifier->fold_count == classifier->mirror->fold_count &&
            !classifier->cache->has_untrusted_heads) ||
           classifier_refresh(classifier, error);
}

static bool look_up(struct classifier *classifier, struct query *query, struct error *error) {
    const struct buffer *pending = &classifier->pending;
    struct conflicts conflicts = {0};
    for (;;) {
        query->count = pending_count(classifier);
        query->lines =
            memcpy(buffer_reserve(&classifier->lines, pending->size), pending->data, pending->size);
        query->now = store_now(classifier->mirror->store);
        classifier->dead.size = 0;
        lookup_in_journal(classifier->mirror, classifier->owner, query, &classifier->dead);
        bool is_stale = false;
        if (query->count > 0 &&
            !classifier->scheme->look_up(classifier->cache, query, &is_stale, error)) {
            return false;
        }
        // No retry would help: the script makes its bitmap only as long as it has to, and a layer
        // that absorbing added is not in the store.
        if (!is_stale || classifier->is_bare ||
            absorb_is_broken(classifier->mirror, classifier->cache)) {
            return true;
        }
        if (!cache_refresh(classifier->cache, error) ||
            !retry_after_conflict(classifier->mirror->store->retry, &conflicts, error)) {
            return false;
        }
    }
}

static bool is_room_scarce(const struct classifier *classifier) {
    return classifier->fold->full_store_limit > 0 || are_claims_scarce(&classifier->mirror->open);
}

static size_t most_to_send(const struct classifier *classifier, enum task task) {
    size_t full_store_limit = classifier->fold->full_store_limit;
    return MIN(request_limit(&classifier->mirror->open, task),
               full_store_limit ? full_store_limit / 2 : SIZE_MAX);
}

// Leaves the lines from `end` on to another call, so that those before are delivered first.
static bool stop_early(struct call *call, uint32_t end) {
    bool may_stop = call->count && call->answered_end > 0 && call->answered_end <= end;
    if (may_stop) {
        *call->count = end;
    }
    return may_stop;
}

// Stops at the first request that does not count, and when the segment ends.
static bool send_chosen(struct classifier *classifier, struct call *call, const uint32_t *lines,
                        size_t count, struct error *error) {
    const struct worker_state *dead = (struct worker_state *)classifier->dead.data;
    for (size_t i = 0; call->query.task == TASK_CLAIM && i < classifier->dead.size / sizeof *dead;
         i++) {
        writer_note_void(classifier->writer, &dead[i]);
    }
    uint64_t move_count = classifier->mirror->move_count;
    for (size_t size; count > 0 && !(is_room_scarce(classifier) && stop_early(call, *lines));
         lines += size, count -= size) {
        bool is_answered = false;
        size = MIN(count, most_to_send(classifier, call->query.task));
        if (size > 0 && move_count == classifier->mirror->move_count &&
            !request_send(classifier->writer, &call->query, lines, size, &is_answered, error)) {
            return error->kind == ERROR_NO_ROOM && fold_note_full_store(classifier->fold) &&
                   (stop_early(call, *lines) || fold_now(classifier->fold, error));
        }
        if (!is_answered) {
            break;
        }
        call->is_current = true;
        call->answered_end = MAX(call->answered_end, lines[size - 1] + 1);
        classifier->fold->full_store_count = 0;
    }
    return true;
}

// `doubted` has a bit for each verdict that is not final either.
static void keep_pending(struct classifier *classifier, const struct call *call, unsigned doubted) {
    const uint8_t *verdicts = call->query.work->verdicts;
    uint32_t end = call->count ? *call->count : UINT32_MAX;
    uint32_t *lines = pending_lines(classifier);
    size_t kept = 0;
    for (size_t i = 0, count = pending_count(classifier); i < count && lines[i] < end; i++) {
        unsigned verdict = verdicts[lines[i]];
        lines[kept] = lines[i];
        kept += (verdict == VERDICT_PENDING) | (doubted >> verdict % CHAR_BIT & 1);
    }
    classifier->pending.size = kept * sizeof *lines;
}

static bool run_pass(struct classifier *classifier, struct call *call, struct error *error) {
    const struct mirror *mirror = classifier->mirror;
    if (!prepare(classifier, call->query.task, error) ||
        !look_up(classifier, &call->query, error)) {
        return false;
    }
    if (absorb_is_broken(mirror, classifier->cache)) {
        return absorb_undo(classifier->mirror, classifier->cache, error);
    }
    bool was_current = call->is_current;
    uint64_t forget_serial = mirror->open.totals.forget_serial;
    uint64_t fold_count = mirror->fold_count;
    uint32_t *chosen = (uint32_t *)classifier->lines.data;
    size_t count =
        request_choose(&call->query, pending_lines(classifier), pending_count(classifier), chosen);
    if ((count > 0 && !send_chosen(classifier, call, chosen, count, error)) ||
        (!call->is_current && !catch_up(classifier, call, error))) {
        return false;
    }
    bool may_be_forgotten =
        forget_serial != mirror->open.totals.forget_serial || fold_count != mirror->fold_count;
    keep_pending(classifier, call,
                 was_current ? 0
                             : 1U << VERDICT_BUSY | 1U << VERDICT_OWN |
                                   (unsigned)may_be_forgotten << VERDICT_SEEN);
    return true;
}

static bool classify_pending(struct classifier *classifier, struct call *call,
                             struct error *error) {
    enum task task = call->query.task;
    call->query.presences =
        (uint8_t *)buffer_reserve(&classifier->presences, call->query.work->count);
    bool ok = task == TASK_CLAIM || task == TASK_INSERT || catch_up(classifier, call, error);
    struct conflicts conflicts = {0};
    for (size_t before; ok && (before = pending_count(classifier)) > 0;) {
        ok = run_pass(classifier, call, error);
        conflicts.count = pending_count(classifier) < before ? 0 : conflicts.count;
        ok = ok && (pending_count(classifier) == 0 ||
                    retry_after_conflict(classifier->mirror->store->retry, &conflicts, error));
    }
    return ok;
}

bool classify(struct classifier *classifier, enum task task, const struct work *work,
              uint32_t *count, struct error *error) {
    assert(classifier->writer || !task_writes(task));
    uint32_t end = work->count;
    if (count && task_writes(task) && is_room_scarce(classifier)) {
        end = (uint32_t)MIN(end, LINES_PER_SENT_LINE * most_to_send(classifier, TASK_INSERT));
    }
    if (count) {
        *count = end;
    }
    classifier->pending.size = 0;
    uint32_t *lines = buffer_extend(&classifier->pending, end * sizeof *lines);
    for (uint32_t line = 0; line < end; line++) {
        lines[line] = line;
    }
    return end == 0 || classify_pending(
                           classifier, &(struct call){{task, .work = work}, .count = count}, error);
}

// A line whose claim had lapsed may have been claimed again for a repeat of it.
bool classify_lapsed(struct classifier *classifier, const struct work *work, struct error *error) {
    if (!writer_prepare(classifier->writer, error)) {
        return false;
    }
    const struct segment *open = &classifier->mirror->open;
    bool *is_met = allocate(open->entries.count, sizeof *is_met);
    classifier->pending.size = 0;
    for (uint32_t line = 0; line < work->count; line++) {
        if (work->verdicts[line] != VERDICT_NEW) {
            continue;
        }
        const struct entry *entry = entries_find(&open->entries, work->digests[line].fingerprint,
                                                 work->digests[line].shard);
        const struct worker_state *holder = entry ? entry_holder(open, entry) : NULL;
        if (holder && holder->id == classifier->owner->id && !is_met[entry - open->entries.items]) {
            is_met[entry - open->entries.items] = true;
        } else {
            buffer_append(&classifier->pending, &line, sizeof line);
        }
    }
    free(is_met);
    classifier->writer->open_count -=
        MIN(pending_count(classifier), classifier->writer->open_count);
    return pending_count(classifier) == 0 ||
           classify_pending(classifier, &(struct call){.query = {TASK_CLAIM, .work = work}}, error);
}

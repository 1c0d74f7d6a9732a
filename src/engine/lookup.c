#include "engine/lookup.h"

#include "base/memory.h"

#include <stdlib.h>
#include <sys/param.h>

#define PREFETCH_DISTANCE 48
#define ROUND_SIZE 256

struct lookup {
    const struct owner *owner;
    const struct query *query;
    int64_t first_live_epoch;
    int64_t lasting_epoch; // the first in which a URL is as good as inserted now
    uint8_t *livenesses;   // for each worker, so that each is asked once; NULL until one is
    struct buffer *dead;
};

static bool is_dead(struct lookup *lookup, const struct segment *segment, uint32_t index) {
    if (!lookup->livenesses) {
        lookup->livenesses = allocate(segment_worker_count(segment), 1);
    }
    if (lookup->livenesses[index] == LIVENESS_UNKNOWN) {
        const struct worker_state *worker = segment_worker(segment, index);
        bool has_ended = owner_takes_for_dead(lookup->owner, worker, lookup->query->now);
        lookup->livenesses[index] = has_ended ? LIVENESS_DEAD : LIVENESS_ALIVE;
        buffer_append(lookup->dead, worker, has_ended ? sizeof *worker : 0);
    }
    return lookup->livenesses[index] == LIVENESS_DEAD;
}

// Of an entry that is held in the open segment. Those of the sealed one have been carried there.
static enum presence presence_of_claim(struct lookup *lookup, const struct segment *open,
                                       const struct entry *entry) {
    enum task task = lookup->query->task;
    const struct worker_state *holder = entry_holder(open, entry);
    if (task == TASK_FORGET) {
        return URL_KNOWN;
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
        return segment_epochs(segment)[entry->tag] >= lookup->lasting_epoch ? URL_KNOWN
                                                                            : URL_KNOWN_EARLIER;
    }
    enum presence presence = entry->state == ENTRY_HELD && !segment_is_sealed(segment)
                                 ? presence_of_claim(lookup, segment, entry)
                                 : URL_ABSENT;
    return presence == URL_ABSENT && entry->is_forgotten ? URL_FORGOTTEN : presence;
}

// Whether a line has an entry cannot be predicted, so a round first sifts its lines without a
// branch.
static void search(struct lookup *lookup, const struct segment *segment, struct query *query) {
    const struct entries entries = segment->entries;
    const struct digest *digests = query->work->digests;
    uint8_t *presences = query->presences;
    uint32_t *lines = query->lines;
    size_t count = query->count;
    size_t kept = entries.count > 0 ? 0 : count;
    for (size_t first = kept, end; first < count; first = end) {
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

void lookup_in_journal(const struct mirror *mirror, const struct owner *owner, struct query *query,
                       struct buffer *dead) {
    const struct settings *settings = mirror->settings;
    struct lookup lookup = {owner, query, first_live_epoch(settings, query->now),
                            query->task == TASK_INSERT ? epoch_at(settings, query->now) : INT64_MIN,
                            .dead = dead};
    search(&lookup, &mirror->open, query);
    search(&lookup, &mirror->sealed, query);
    free(lookup.livenesses);
}

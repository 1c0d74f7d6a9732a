#include "engine/lookup.h"

#include "base/memory.h"

#include <stdlib.h>

#define PREFETCH_DISTANCE 24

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

static void search(struct lookup *lookup, const struct segment *segment, struct query *query) {
    const struct digest *digests = query->work->digests;
    uint32_t *lines = query->lines;
    size_t count = query->count;
    if (segment->entries.count == 0) {
        return;
    }
    size_t kept = 0;
    for (size_t i = 0; i < count; i++) {
        if (i + PREFETCH_DISTANCE < count) {
            entries_prefetch(&segment->entries, digests[lines[i + PREFETCH_DISTANCE]].fingerprint);
            entries_prefetch_entry(&segment->entries,
                                   digests[lines[i + PREFETCH_DISTANCE / 2]].fingerprint);
        }
        uint32_t line = lines[i];
        enum presence presence = presence_in(lookup, segment, &digests[line]);
        query->presences[line] = (uint8_t)presence;
        lines[kept] = line;
        kept += presence == URL_ABSENT;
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

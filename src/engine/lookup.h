// What the journal, as far as it has been read, and the shards say of lines.
#pragma once

#include "engine/mirror.h"
#include "engine/owner.h"
#include "engine/scheme.h"

// Sets the presences of the lines that the journal knows, and leaves the others in the query, for
// the scheme. A dead worker's claims count for nothing, and each such worker is added to `dead`.
// For TASK_FORGET, a claim that can still be settled is URL_KNOWN.
void lookup_in_journal(const struct mirror *mirror, const struct owner *owner, struct query *query,
                       struct buffer *dead);

// Asks the journal to claim, insert or forget lines, and turns what replay says into verdicts.
#pragma once

#include "engine/owner.h"
#include "engine/scheme.h"
#include "engine/writer.h"

// Beside enum verdict, while a line waits for the journal's answer.
#define VERDICT_PENDING UINT8_MAX

// Gives each of the lines the verdict of its presence, or VERDICT_PENDING if the task must act on
// it. Lists those in `chosen`, but for most repeats, and returns how many.
size_t request_choose(const struct query *query, const uint32_t *lines, size_t count,
                      uint32_t *chosen);

// Sends chosen lines, whose lookup was in the open segment. They stay pending unless it
// `is_answered`.
bool request_send(struct writer *writer, const struct query *query, const uint32_t *lines,
                  size_t count, bool *is_answered, struct error *error);

// Whether so many claims are open in the filter that they had better be ended soon.
static inline bool are_claims_scarce(const struct segment *open) {
    return open->held_count > MAX_OPEN_CLAIMS / 4 * 3;
}

// Returns once there is room for more claims. Fails if there has been none for the timeout.
bool request_wait_for_room(struct writer *writer, const struct owner *owner, struct error *error);

// The most lines that one request should have now.
size_t request_limit(const struct segment *open, enum task task);

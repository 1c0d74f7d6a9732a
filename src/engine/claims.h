// The life of claims: making, settling, renewing and voiding them.
#pragma once

#include "engine/step.h"

// Voids those of dead owners, and those of our own that we no longer know.
void claims_void_dead(struct step *step);

// Moves our claim past what was printed, and renews or voids the rest. False if it is lost.
bool claims_settle(struct step *step);

// Plans to settle what was printed of a lost claim, and, when renewing, to judge the rest again.
void claims_recover(struct step *step);

// Appends entries to the log as settled ones.
void claims_append(struct step *step, const struct entry *entries, size_t count);

// Appends the attempt's claim to the log.
bool claims_make(struct step *step, struct error *error);

// Whether the head shows that the shard's attempt happened.
bool attempt_has_landed(const struct shard *shard);

// Takes up an attempt that the shard's head now holds.
void attempt_adopt(struct shard *shard);

void attempt_free(struct attempt *attempt);
void holding_free(struct holding *holding);

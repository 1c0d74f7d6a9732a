// Keeping a shard in shape: folding its log, adding layers, and dropping expired ones.
#pragma once

#include "engine/step.h"

// Whether a shard with this head is not at rest.
bool upkeep_is_untidy(const struct engine *engine, const struct head *head);

void upkeep_drop_expired(struct step *step);

// STEP_FOLD or STEP_GROW if one must come first; else STEP_EXCHANGE.
enum step_kind upkeep_choose(const struct step *step);

// How many settled entries one fold can move into the open layer.
size_t upkeep_fold_limit(const struct layer *open, bool is_whole);

// Whether the log's settled entries are worth nothing: expired, or in simplehash's bitmap already.
bool upkeep_discards_log(const struct step *step);

void upkeep_fold(struct step *step);
bool upkeep_grow(struct step *step, struct error *error);

// What a step must read, and whether a layer comes whole or block by block.
#pragma once

#include "engine/step.h"

// The log's tail, the forgotten set, and the layers that come whole.
void fetch_plan(struct step *step, struct buffer *reads);

// False, with the part, if what was read does not match the head.
bool fetch_check(struct step *step, uint32_t *bad_part);

// The single blocks, which for a fold are known only once the log is read.
void fetch_plan_blocks(struct step *step, struct buffer *reads);

// The last byte of every part.
void fetch_plan_audit(struct step *step, struct buffer *reads);

// The step's copy of a layer of its next head, or NULL if the step needs none.
struct view *fetch_view(const struct step *step, const struct layer *layer);

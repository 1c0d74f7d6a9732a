// Decides which of a step's entries are new.
#pragma once

#include "engine/step.h"

// Sets their verdicts. Appends to `chosen` the entries that the task acts on: the new ones, or for
// TASK_FORGET the seen ones, each once.
void judge(struct step *step, struct buffer *chosen);

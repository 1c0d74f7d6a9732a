// Undoes gzip and zstd, which it knows by their first bytes, and passes other files through.
// Members and frames follow one another as they do for zcat.
#pragma once

#include "input/input_memory.h"
#include "input/source.h"

struct unpack;

// Unless `raw`, a file in a format that it knows but cannot undo, such as xz, is a failure.
struct unpack *unpack_new(struct source *source, struct input_memory *memory, bool raw);
void unpack_free(struct unpack *unpack);

// Gets ready for the start of a file.
void unpack_restart(struct unpack *unpack);

// Every call for one file must pass the same `error`, which may be filled ahead of FLOW_FAILED.
enum flow unpack_read(struct unpack *unpack, struct queue *out, struct error *error);

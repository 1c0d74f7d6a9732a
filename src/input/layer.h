// One layer of packing, or the text beneath them all. It finds its own kind, and reads compressed
// streams that follow one another as zcat does.
#pragma once

#include "base/buffer.h"
#include "input/file_kind.h"

enum layer_stage {
    LAYER_UNKNOWN,
    LAYER_TEXT,
    LAYER_UNPACKING,
    LAYER_BETWEEN, // a stream or an archive has ended, and another may follow
};

struct layer {
    enum layer_stage stage;
    const struct file_kind *kind;
    void *state; // of the kind's unpacker
    struct packed packed;
    struct buffer name; // of the file or member that the packed bytes are

    enum flow supply; // what the last addition to the packed bytes returned
    struct error supply_error;
    bool has_had_member;
};

void layer_init(struct layer *layer);
void layer_free(struct layer *layer);

// Leaves LAYER_UNKNOWN, or asks for bytes with FLOW_WAIT. Unless `raw`, a file that is known not to
// be text is a failure.
enum flow layer_identify(struct layer *layer, bool raw, bool nul_ends_records, struct error *error);

// Like an unpacker's step, for a layer whose kind is known. It gives FLOW_WAIT only while the
// supply lasts.
enum flow layer_step(struct layer *layer, struct queue *out, struct error *error);

bool layer_is_archive(const struct layer *layer);

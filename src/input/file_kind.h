// Tells what a file is by its first bytes: text, and in which encoding; compressed data; an
// archive; or something that is known not to be text. Names play no part.
#pragma once

#include "input/stream.h"

enum packing {
    PACKING_NONE, // text whose bytes are taken as they are
    PACKING_NOT_TEXT,
    PACKING_UTF, // UTF-16 or UTF-32
    PACKING_GZIP,
    PACKING_ZSTD,
    PACKING_XZ,
    PACKING_BZIP2,
    PACKING_LZ4,
    PACKING_ZIP,
    PACKING_TAR,
};

struct file_kind {
    enum packing packing;
    const char *name;
    struct span magic;
    unsigned loose_byte; // of the magic, counted from 1: its low four bits are free
    const char *advice;  // what to do with one that is not text; may be NULL
};

#define ZIP_MEMBER_MAGIC "PK\3\4"

static inline bool file_kind_is_compressed(const struct file_kind *kind) {
    return kind->packing >= PACKING_GZIP && kind->packing <= PACKING_LZ4;
}

// It reads on only while the bytes so far could end no record, so that a live pipe stays live.
const struct file_kind *file_kind_of(struct stream *stream);

// Tells what a file is by its first bytes: text, and in which encoding; compressed data; an
// archive; or something that is known not to be text. Names play no part.
#pragma once

#include "input/reader.h"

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
    size_t unit_size;    // of UTF-16 and UTF-32
    bool is_big_endian;
};

#define ZIP_MEMBER_MAGIC "PK\3\4"

static inline bool file_kind_is_compressed(const struct file_kind *kind) {
    return kind->packing >= PACKING_GZIP && kind->packing <= PACKING_LZ4;
}

// NULL if it takes more bytes to tell, which is never so if they are the whole file. Nor is it so
// for bytes that could end a record, so that a live pipe stays live.
const struct file_kind *file_kind_of(struct span bytes, bool is_whole,
                                     const struct reader_options *options);

// The same by magic numbers alone, which leaves out tar and the encodings.
const struct file_kind *file_kind_by_magic(struct span bytes);

// Tells the kind of a file by its first bytes, and of an archive's member by its name.
#pragma once

#include "input/packing.h"

#define ZIP_MEMBER_MAGIC "PK\3\4"

struct file_kind {
    const char *name;
    const struct unpacker *unpacker; // NULL if it is not text and cannot be made so
    bool has_members;
    const char *advice; // what to do with one that cannot; may be NULL
};

// Knows every kind but tar.
enum sniff sniff_magic(struct span bytes, const struct file_kind **kind);

// SNIFF_NO means text. Unless `is_whole`, it is unsure of bytes that may yet turn out to be
// something else, but never of those that could end a record, so that a live pipe stays live.
enum sniff sniff_file_kind(struct span bytes, bool is_whole, bool nul_ends_records,
                           const struct file_kind **kind);

// Whether macOS put this member in, beside the user's files.
bool is_finder_data(const char *member);

// Whether a zip file that starts with this member is an xlsx, an ods or the like.
bool starts_office_document(const char *member);

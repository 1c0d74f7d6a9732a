// libarchive, loaded when a file first needs it: linking it would add 3 ms to every start.
#pragma once

#include "base/error.h"

#include <archive.h>
#include <archive_entry.h>

// Each is the library's function of that name with "archive_" before it.
#define LIBARCHIVE_FUNCTIONS(X)                                                                    \
    X(entry_filetype)                                                                              \
    X(entry_pathname)                                                                              \
    X(error_string)                                                                                \
    X(filter_bytes)                                                                                \
    X(format_name)                                                                                 \
    X(read_append_filter)                                                                          \
    X(read_data_block)                                                                             \
    X(read_free)                                                                                   \
    X(read_new)                                                                                    \
    X(read_next_header)                                                                            \
    X(read_open)                                                                                   \
    X(read_set_options)                                                                            \
    X(read_support_format_empty)                                                                   \
    X(read_support_format_raw)                                                                     \
    X(read_support_format_tar)                                                                     \
    X(read_support_format_zip_streamable)

struct libarchive {
#define DECLARE(name) __typeof__(archive_##name) *(name);
    LIBARCHIVE_FUNCTIONS(DECLARE)
#undef DECLARE
};

// NULL on failure. The library stays loaded.
const struct libarchive *libarchive_load(struct error *error);

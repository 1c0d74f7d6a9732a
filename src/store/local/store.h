// A filter in one file, shared by the processes of one machine.
#pragma once

#include "store/store.h"

// The arguments must outlive the store. Nothing is touched until the store is used.
struct store *local_store_open(const char *path, bool is_writable, struct retry *retry);

// One in a file without a name, which ends with the process and is never synced.
struct store *local_store_scratch(struct retry *retry);

// A target for an export. It finds nothing, and publishing replaces what is there, if the file is
// an earlier export of the filter `source_id` that nobody has written to since.
struct store *local_store_export(const char *path, uint64_t source_id, struct retry *retry);

// The file of --stats-file. Without that option, these do nothing and succeed.
#pragma once

#include "cli/options.h"
#include "run/run.h"

// Fails if the run has another use for the file, or could not write it at the end.
bool check_stats_file(const struct options *options, struct error *error);

// Replaces it in one step. A device, a pipe, and a file that is standard output or error are
// written to instead. One that the run has another use for is left alone.
bool write_stats_file(const struct options *options, const struct counts *counts,
                      struct error *error);

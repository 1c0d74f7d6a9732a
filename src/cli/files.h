// The files that a run writes beside its output: the rejects and the stats. No file may have two
// parts in a run, such as input and output.
#pragma once

#include "cli/session.h"

// Opens the rejects file, and fails if any two files clash.
bool prepare_files(struct options *options, struct error *error);

// Replaces the file of --stats-file in one step. A device, a pipe, and a file that is standard
// output or error are written to instead. One that the run has another use for is left alone.
bool write_stats_file(const struct session *session, struct error *error);

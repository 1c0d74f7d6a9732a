// One file that is given two parts in a run, such as input and output.
#pragma once

#include "cli/options.h"

#include <sys/stat.h>

static inline bool is_one_inode(const struct stat *a, const struct stat *b) {
    return a->st_dev == b->st_dev && a->st_ino == b->st_ino;
}

// Of the inputs, standard output if the run `prints` there, the rejects and the filter.
bool check_clashes(const struct options *options, bool prints, struct error *error);

// What else the stats file is to the run, or NULL.
const char *stats_file_clash(const struct options *options);

// The bytes of one file, pipe or terminal. Messages give the cause, without the file's name.
#pragma once

#include "base/error.h"
#include "input/flow.h"
#include "input/input_memory.h"

#include <stdint.h>
#include <sys/stat.h>

struct source {
    int fd; // -1 when closed
    bool is_inherited;
    bool is_regular;
    uint64_t bytes_read; // from every file so far
};

// In all of these, the path "-" is standard input.
const char *source_name(const char *path);
bool source_stat(const char *path, struct stat *status);
bool source_open(struct source *source, const char *path, struct error *error);

void source_close(struct source *source);
enum flow source_read(struct source *source, struct queue *out, struct error *error);

// Finds the texts in one file: the file itself, what it holds compressed, or each member of an
// archive. It keeps a stack of layers, each of which feeds the next; for a.tar.gz that is gzip,
// tar, and the text of the present member.

#define UNPACK_MAX_DEPTH 8
#define UNPACK_MAX_WINDOWS (128 * MIB) // of all layers together

enum unpack_event {
    UNPACK_BUSY,   // call again
    UNPACK_WAITS,  // nothing more until the file is readable
    UNPACK_TEXT,   // a text begins
    UNPACK_FAILED, // a file or member cannot be read; others may follow
    UNPACK_DONE,
};

struct unpack;

// Unless `raw`, a file that is known not to be text, such as a PDF, is a failure.
struct unpack *unpack_new(struct source *source, struct input_memory *memory, bool raw,
                          bool nul_ends_records);
void unpack_free(struct unpack *unpack);

// Gets ready for the start of a file.
void unpack_restart(struct unpack *unpack, const char *name);

// Leaves the present text, read or not, and takes one step towards the next.
enum unpack_event unpack_seek(struct unpack *unpack, struct error *error);

// Of the text or the failure, such as "a.zip(b.txt)". Valid until the next unpack_seek().
const char *unpack_name(const struct unpack *unpack);

// After UNPACK_TEXT, and until the flow is over.
enum flow unpack_read(struct unpack *unpack, struct queue *out, struct error *error);

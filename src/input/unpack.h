// Finds the texts in a file that is not plain text: what it holds compressed, or as UTF-16, or each
// member of an archive, to any depth. For a.tar.gz, a stream of gzip feeds one of tar, which gives
// a stream for each member in turn.
//
// The work is written as if reading could block, as libarchive demands, and runs in a thread of its
// own. That thread takes turns with its caller, so the two share data without locks. It hands the
// turn back after each bounded step, and it never touches the file: it asks the caller for bytes.
#pragma once

#include "input/file_kind.h"
#include "input/flow.h"

#include <pthread.h>
#include <semaphore.h>

#define UNPACK_MAX_DEPTH 8
#define UNPACK_MAX_WINDOWS (128 * MIB) // the windows and dictionaries of all levels together

struct unpack {
    // The text that is being given, or NULL. The caller takes its bytes, and lets the thread go on
    // only once they are gone. It sets this to NULL to leave the text, read or not. What cannot be
    // read is given as a stream that has failed.
    struct stream *text;
    const char *name;   // of that text, such as "a.zip(b.txt)"
    bool is_transcoded; // it was UTF-16 or UTF-32
    bool needs_bytes;   // the caller must read more of the file before the next turn
    bool is_done;
    size_t memory; // the most that it will have held by the end of the next turn

    // The rest is private.
    const struct reader_options *options;
    struct stream *file;
    size_t depth;
    uint64_t windows;
    size_t library_memory;
    pthread_t thread;
    sem_t own_turn;
    sem_t callers_turn;
    bool is_stopping;
};

// NULL on failure. The arguments must last until unpack_stop().
struct unpack *unpack_start(struct stream *file, const char *name,
                            const struct reader_options *options, struct error *error);

// Lets the thread take one turn.
void unpack_go_on(struct unpack *unpack);

void unpack_stop(struct unpack *unpack);

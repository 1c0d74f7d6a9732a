// Turns a list of files into records, each with the text that is compared:
//
//     stream.h -> unpack.h -> framer.h -> lines.c, csv.c, json_layout.c or feed.c -> records.h
//
// Each stage just reads on when it needs more. The records so far are delivered before any wait.
#pragma once

#include "input/options.h"

struct reader;

// The key options have passed key_options_check(). The options are copied, but not what they point
// to. With no path and no literal, it reads "-". The chunk must be empty.
struct reader *reader_open(const struct reader_options *options, struct chunk *chunk);
void reader_close(struct reader *reader);

// Reads all, or until it is stopped. Fails only if the rejects cannot be written.
bool reader_run(struct reader *reader, struct error *error);

// A short cut for another thread, while reader_run() pauses for a file. If that is plain text, it
// adds the lines that have arrived to the chunk, without a wait or a call of `take` or `pause`.
// True if that was all: the caller may then empty the chunk, and leave the reader paused.
bool reader_take_arrived(struct reader *reader);

// Opens a regular file that holds the unpacked bytes of this one; "-" is standard input. That is
// the file itself if it can be, or else a scratch file. -1 on failure.
int reader_spool(const char *path, const struct observer *observer, struct error *error);

// Turns UTF-16 and UTF-32 into UTF-8, and passes all other bytes through. A BOM is decoded like
// any character, and goes when its line is trimmed.
#pragma once

#include "input/unpack.h"

struct decode;

// If `exact`, nothing is decoded.
struct decode *decode_new(struct unpack *unpack, bool exact);
void decode_free(struct decode *decode);

// Gets ready for the start of a file.
void decode_restart(struct decode *decode);

// Whether the text that has come was UTF-16 or UTF-32.
bool decode_is_transcoding(const struct decode *decode);

// Every call for one file must pass the same `error`, which may be filled ahead of FLOW_FAILED.
enum flow decode_read(struct decode *decode, struct queue *out, struct error *error);

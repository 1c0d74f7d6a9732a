// Finds the texts in a file: itself, what it holds compressed or as UTF-16, or each member of an
// archive. For a.tar.gz, a stream of gzip feeds one of tar, which gives one for each member in
// turn.
#pragma once

#include "input/stream.h"

// Need not read all of the text. Its name is such as "a.zip(b.txt)". What cannot be read comes as a
// text that has failed, so that all such errors are reported in one place.
typedef void text_reader(void *context, struct stream *text, const char *name);

void unpack(struct stream *file, const char *name, text_reader *read, void *context);

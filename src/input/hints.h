// All the advice that the reader gives. It rests on guesses, so it never changes what is read.
#pragma once

#include "input/key.h"

extern const char HINT_BARE[];    // no URL that was normalized had a scheme
extern const char HINT_COLUMNS[]; // the name of --column is the whole header, commas and all
extern const char HINT_IDS[];     // entries of a feed differ only in their ids
extern const char HINT_NO_SITE[]; // sites are chosen, and many whole lines in a row have none

// For a text that starts as a document does, and is read with options that do not fit; or NULL.
const char *hint_for_document(struct span start, enum key_source source);

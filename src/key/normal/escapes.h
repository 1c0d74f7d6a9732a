// The spellings of one character: the rule "escapes", and the part of "syntax" that is about "%".
//
// Each put_ function writes no more than it reads, and returns the end of what it wrote. So the
// text may lie where it is written.
#pragma once

#include "key/text.h"

// The byte that the text's leading "%XX" stands for, or -1.
static inline int escaped_byte(struct span text) {
    if (text.size < 3 || text.data[0] != '%' || hex_value(text.data[1]) < 0 ||
        hex_value(text.data[2]) < 0) {
        return -1;
    }
    return hex_value(text.data[1]) * 16 + hex_value(text.data[2]);
}

// Decodes the escapes that the rules take for needless. It never makes a space or a separator.
char *put_normal_escapes(char *out, struct span text, uint32_t rules, bool lower_case);

// Turns "&amp;", "&#38;" and "&#x26;" into "&", also where they were escaped more than once.
char *put_plain_ampersands(char *out, struct span text);

// Turns "%20", and "+" in the query, into a space.
char *put_plain_spaces(char *out, struct span tail);

// Whether a fragment, after this character, reads as the rest of an HTML reference like "&#39;".
bool is_character_reference(char before, struct span fragment);

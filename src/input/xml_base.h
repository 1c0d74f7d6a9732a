// The xml:base attributes of the open elements, against which relative links are resolved.
#pragma once

#include "base/buffer.h"

#define XML_BASE_ATTRIBUTE "http://www.w3.org/XML/1998/namespace\1base"

// All zero is a document without any.
struct xml_bases {
    size_t depth;        // of the innermost element that has one; or 0
    size_t start;        // of its base among the texts
    struct buffer texts; // each resolved against the one before
    struct buffer outer; // the depth and start of the others
};

void xml_bases_free(struct xml_bases *bases);

// An element with the attribute begins; and the one at `bases->depth` ends.
void xml_bases_push(struct xml_bases *bases, size_t depth, struct span value);
void xml_bases_pop(struct xml_bases *bases);

// Appends the link, resolved if the innermost base is a whole URL.
void xml_bases_resolve(const struct xml_bases *bases, struct span link, struct buffer *into);

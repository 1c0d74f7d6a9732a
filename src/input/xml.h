// Cuts XML into tokens, as it is given a piece at a time. Many feeds are not well-formed, so no
// fault of syntax stops it: a "<" or "&" that begins nothing is text, and a tag that lacks its ">"
// ends where the next begins.
//
// Tokens keep the bytes of the document. Only the few values that the caller asks for are decoded,
// so that a stray byte or an unknown entity anywhere else costs nothing. No external entity is
// read, and no default of an attribute.
#pragma once

#include "base/buffer.h"

#define XML_MAX_DEPTH 256
#define XML_MAX_VALUE_SIZE (64 * KIB)
#define XML_MAX_BASE_SIZE (4 * KIB)
#define XML_MAX_MEMORY (14 * MIB)
#define XML_ATOM "http://www.w3.org/2005/Atom"
#define XML_DUBLIN_CORE "http://purl.org/dc/elements/1.1/"

enum xml_kind {
    XML_TEXT, // outside a root, no more than a line
    XML_CDATA,
    XML_START,
    XML_END,
    XML_DECLARATION,
    XML_OTHER, // a comment, a part of the DOCTYPE, or a processing instruction
};

// Its spans last until the next xml_next() or xml_add().
struct xml_token {
    enum xml_kind kind;
    struct span prefix; // of a tag's name; may be empty
    struct span name;   // without the prefix
    struct span text;   // of a tag: its attributes
    bool is_empty;      // the tag ends in "/>"
};

// Decoded text, in UTF-8.
struct xml_value {
    struct buffer text;
    const char *fault; // why it cannot be read, such as "is longer than 64 KiB"; or NULL
};

struct xml *xml_new(void);
void xml_free(struct xml *xml);

void xml_add(struct xml *xml, struct span piece);

// False if it needs another piece, or has refused the input. `is_last` says that none will come.
bool xml_next(struct xml *xml, bool is_last, struct xml_token *token);

// Which limit the input has passed, or NULL.
const char *xml_refusal(const struct xml *xml);
void xml_refuse(struct xml *xml, const char *limit);

// Whether a token has begun that xml_next() could not finish.
bool xml_is_in_token(const struct xml *xml);

// Where the last token starts, from 1.
uint64_t xml_line(struct xml *xml);

struct xml_value *xml_cleared(struct xml_value *value);

// These two add to a value. The second returns false if the tag has no such attribute.
void xml_decode(struct xml *xml, struct span text, enum xml_kind kind, struct xml_value *value);
bool xml_read_attribute(struct xml *xml, const struct xml_token *token, const char *name,
                        struct xml_value *value);

// The caller says which elements are open, since it knows which of them begins a document. The
// first is the root, and takes the encoding that was last declared, unless `is_utf8`.
void xml_begin_document(struct xml *xml, bool is_utf8);
void xml_open(struct xml *xml, const struct xml_token *start); // below XML_MAX_DEPTH
void xml_close(struct xml *xml);

// The depth of the innermost open element that this tag can end, from 1; or 0.
size_t xml_depth_of(const struct xml *xml, const struct xml_token *end);

// Namespaces are compared by their hashes. A prefix that is not declared stands for itself, but
// "atom" and "dc" have their usual meanings.
uint64_t xml_hash(struct span text);

// These two are of the innermost open element. Its xml:base may be empty or relative.
uint64_t xml_namespace(const struct xml *xml);
struct span xml_base(const struct xml *xml);

// Appends the link, resolved as in RFC 3986 if it is relative and the base is not empty.
void xml_resolve(struct span base, struct span link, struct buffer *into);

bool xml_is_relative(struct span link);

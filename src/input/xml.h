// Cuts XML into tokens, reading on as it needs. Many feeds are not well-formed, so no
// fault of syntax stops it: a "<" or "&" that begins nothing is text, and a tag that lacks its ">"
// ends where the next begins.
//
// Tokens keep the bytes of the document. Only the few values that the caller asks for are decoded,
// so that a stray byte or an unknown entity anywhere else costs nothing. No external entity is
// read, and no default of an attribute.
#pragma once

#include "input/records.h"

#define XML_MAX_VALUE_SIZE (64 * KIB)
#define XML_MAX_BASE_SIZE (4 * KIB)
#define XML_MAX_MEMORY (5 * MIB)
#define XML_ATOM "http://www.w3.org/2005/Atom"
#define XML_DUBLIN_CORE "http://purl.org/dc/elements/1.1/"
#define XML_MEDIA "http://search.yahoo.com/mrss/"

enum xml_kind {
    XML_TEXT, // outside a root, no more than a line
    XML_CDATA,
    XML_START,
    XML_END,
    XML_DECLARATION,
    XML_UNCLOSED, // the opening mark of a comment, CDATA or an instruction that has no end
    XML_OTHER,    // a comment, a part of the DOCTYPE, or a processing instruction
};

// Its spans last until the next xml_next().
struct xml_token {
    enum xml_kind kind;
    struct span whole_name; // of a tag
    struct span name;       // without its prefix
    struct span text;       // of a tag: its attributes
    bool is_empty;          // the tag ends in "/>"
};

// Decoded text, in UTF-8.
struct xml_value {
    struct buffer text;
    const char *fault;   // why it cannot be read, such as "is longer than 64 KiB"; or NULL
    bool has_other_case; // of an attribute: its name is not quite the one asked for
};

// The caller keeps the open elements, since it knows how to mend their nesting. Names and
// namespaces are compared by their hashes.
struct xml_element {
    uint64_t name;
    uint64_t namespace; // a prefix that is not declared stands for itself, but for the usual three
    struct span base;   // from xml:base; may be empty or relative
    size_t binding_count; // of prefixes, with those of the elements around it
};

// Also gives what stands for the element around a root.
struct xml *xml_new(struct records *records, struct xml_element *outside);
void xml_free(struct xml *xml);

// False at the end of the text, where a token may be left unfinished, or if it has refused it.
bool xml_next(struct xml *xml, bool is_in_root, struct xml_token *token);

// Which limit the input has passed, or NULL.
const char *xml_refusal(const struct xml *xml);
void xml_refuse(struct xml *xml, const char *limit);

// Where the last token starts, from 1.
uint64_t xml_line(struct xml *xml);

// At a root. Values are now in the encoding that was last declared, unless `is_utf8`.
void xml_begin_document(struct xml *xml, bool is_utf8);

// Turns a copy of the innermost open element into that of this start tag.
void xml_open(struct xml *xml, const struct xml_token *tag, struct xml_element *element);

struct xml_value *xml_cleared(struct xml_value *value);

// Adds the text of a token of this kind to the value.
void xml_decode(struct xml *xml, struct span text, enum xml_kind kind, struct xml_value *value);

// Sets the value; to the empty text, and returns false, if the tag has no such attribute.
bool xml_read_attribute(struct xml *xml, const struct xml_token *tag, const char *name,
                        struct xml_value *value);

// Appends the link, resolved as in RFC 3986 if it is relative and the base is not empty.
void xml_resolve(struct span base, struct span link, struct buffer *into);

bool xml_is_relative(struct span link);

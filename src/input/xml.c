// Time is linear: no search for a token's end starts twice, a tag's attributes are walked a fixed
// number of times, and all that is searched by name has a limit or is a tree.
#include "input/xml.h"

#include "base/codec.h"
#include "base/simd.h"
#include "key/url.h"

#include <errno.h>
#include <iconv.h>
#include <search.h>

#define MAX_BINDINGS (256 + 3) // with the three that need no declaration
#define MAX_ENTITY_DEPTH 64
#define MAX_ENTITIES_SIZE (4 * MIB)
#define ENTITY_OVERHEAD 96       // of an entity's memory, beside its name and text
#define FREE_EXPANSION (8 * MIB) // past this, entities may add only ten times the input

struct entity {
    struct span name;
    struct span text;
};

struct binding {
    uint64_t prefix;
    uint64_t namespace;
};

static const struct section {
    const char *opener;
    const char *closer;
    enum xml_kind kind;
} SECTIONS[] = {
    {"<!--", "-->", XML_OTHER}, {"<![CDATA[", "]]>", XML_CDATA}, {"<?", "?>", XML_OTHER}};

struct xml {
    struct records *records;
    size_t passed_size; // of the text before the last token; its lines are counted only on demand
    const char *refusal;

    // What is left of the input, and then of each entity or value that is being read.
    struct span sources[MAX_ENTITY_DEPTH + 2];
    size_t source_depth;
    void *entities; // a tree of tsearch()
    size_t entities_size;
    uint64_t expanded_size;

    uint64_t unclosed_before[COUNT_OF(SECTIONS)]; // an offset, by an earlier search

    char declared_encoding[48];
    iconv_t converter; // NULL for UTF-8

    // Two stacks, of which each open element knows its height.
    struct binding bindings[MAX_BINDINGS];
    char bases[XML_MAX_BASE_SIZE];
    struct xml_value scratch;
};

struct xml *xml_new(struct records *records, struct xml_element *outside) {
    struct xml *xml = allocate(1, sizeof *xml);
    xml->records = records;
    xml->sources[0] = stream_span(records->framer.text);
    *outside = (struct xml_element){.base = {xml->bases, 0}};
    struct span usual =
        span_of("xmlns:atom=" XML_ATOM " xmlns:dc=" XML_DUBLIN_CORE " xmlns:media=" XML_MEDIA);
    xml_open(xml, &(struct xml_token){XML_START, span_of(""), span_of(""), usual, false}, outside);
    return xml;
}

static void close_converter(struct xml *xml) {
    if (xml->converter) {
        iconv_close(xml->converter);
    }
    xml->converter = NULL;
}

void xml_free(struct xml *xml) {
    close_converter(xml);
    tdestroy(xml->entities, free);
    buffer_free(&xml->scratch.text);
    free(xml);
}

const char *xml_refusal(const struct xml *xml) {
    return xml->refusal;
}

void xml_refuse(struct xml *xml, const char *limit) {
    xml->refusal = limit;
}

struct xml_value *xml_cleared(struct xml_value *value) {
    value->text.size = 0;
    value->fault = NULL;
    value->has_other_case = false;
    buffer_reserve(&value->text, 1);
    return value;
}

static void append(struct buffer *into, struct span text) {
    buffer_append(into, text.data, text.size);
}

static uint64_t token_offset(const struct xml *xml) {
    return stream_offset(xml->records->framer.text) + xml->passed_size;
}

// Encodings

// Appends the character that the text starts with, and returns its size; or 0 if there is none.
static size_t convert_character(const struct xml *xml, struct span text, struct buffer *into) {
    for (size_t size = 1; xml->converter && size <= MIN(text.size, 4); size++) {
        char converted[16];
        char *in = (char *)text.data;
        char *out = converted;
        size_t room = sizeof converted;
        if (iconv(xml->converter, &in, &(size_t){size}, &out, &room) != (size_t)-1) {
            iconv(xml->converter, NULL, NULL, &out, &room); // it may be waiting for an accent
            append(into, span_between(converted, out));
            return size;
        }
        if (errno != EINVAL) {
            break;
        }
    }
    return 0;
}

void xml_begin_document(struct xml *xml, bool is_utf8) {
    const char *name = is_utf8 ? "" : xml->declared_encoding;
    close_converter(xml);
    is_utf8 = !name[0] || equal_ignoring_case(span_of(name), span_of("UTF-8"));
    iconv_t converter = is_utf8 ? NULL : iconv_open("UTF-8", name);
    xml->converter = (intptr_t)converter == -1 ? NULL : converter;
    // The declaration was read as ASCII, so it is wrong if it names UTF-16 or the like.
    convert_character(xml, span_of("<"), &xml_cleared(&xml->scratch)->text);
    if (!span_equal(buffer_span(&xml->scratch.text), span_of("<"))) {
        close_converter(xml);
    }
    xml->declared_encoding[0] = 0;
}

// Entities and values

// A table, since much of the time goes here.
static bool is_name_character(char c) {
    static const bool table[256] = {
        ['a' ... 'z'] = true, ['A' ... 'Z'] = true, ['0' ... ':'] = true,
        ['-' ... '.'] = true, ['_'] = true,         [0x80 ... 0xff] = true};
    return table[(unsigned char)c];
}

static struct span leading_name(struct span text) {
    size_t size = 0;
    while (size < text.size && is_name_character(text.data[size])) {
        size++;
    }
    return (struct span){text.data, size};
}

static struct span after_blanks(struct span text) {
    while (text.size > 0 && is_blank(text.data[0])) {
        text = span_after(text, 1);
    }
    return text;
}

static bool starts_with_quote(struct span text) {
    return span_starts_with(text, "\"") || span_starts_with(text, "'");
}

// What stands between "&" and ";" at the start of the text; empty if that is no reference.
static struct span reference_at(struct span text) {
    if (!span_starts_with(text, "&")) {
        return span_of("");
    }
    size_t end = span_starts_with(text, "&#") ? 2 : 1;
    end += leading_name(span_after(text, end)).size;
    return (struct span){text.data + 1, end < text.size && text.data[end] == ';' ? end - 1 : 0};
}

// Sites write HTML's names without declaring them, so those of Latin-1 and of common punctuation
// are known too. In each row, the names are of characters that follow one another.
static uint32_t named_character(struct span name) {
    static const struct {
        uint32_t first;
        const char *names;
    } rows[] = {
        {'&', "amp apos "},
        {'"', "quot "},
        {'<', "lt equals gt "},
        {0xa0, "nbsp iexcl cent pound curren yen brvbar sect uml copy ordf laquo not shy reg macr "
               "deg plusmn sup2 sup3 acute micro para middot cedil sup1 ordm raquo frac14 frac12 "
               "frac34 iquest Agrave Aacute Acirc Atilde Auml Aring AElig Ccedil Egrave Eacute "
               "Ecirc Euml Igrave Iacute Icirc Iuml ETH Ntilde Ograve Oacute Ocirc Otilde Ouml "
               "times Oslash Ugrave Uacute Ucirc Uuml Yacute THORN szlig agrave aacute acirc "
               "atilde auml aring aelig ccedil egrave eacute ecirc euml igrave iacute icirc iuml "
               "eth ntilde ograve oacute ocirc otilde ouml divide oslash ugrave uacute ucirc uuml "
               "yacute thorn yuml "},
        {0x2013, "ndash mdash "},
        {0x2018, "lsquo rsquo sbquo  ldquo rdquo bdquo "},
        {0x2026, "hellip "},
    };
    for (size_t i = 0; i < COUNT_OF(rows); i++) {
        uint32_t point = rows[i].first;
        for (const char *at = rows[i].names; *at; at = strchr(at, ' ') + 1, point++) {
            if (span_equal(name, span_between(at, strchr(at, ' ')))) {
                return point;
            }
        }
    }
    return 0;
}

// For "#38" or "#x26"; 0 if that is not a character that XML allows.
static uint32_t numbered_character(struct span reference) {
    bool is_hex = starts_with_ignoring_case(reference, "#x");
    uint32_t radix = is_hex ? 16 : 10;
    uint32_t point = 0;
    for (size_t i = is_hex ? 2 : 1; i < reference.size; i++) {
        uint32_t digit = (uint32_t)hex_value(reference.data[i]);
        point = point * radix + digit;
        if (digit >= radix || point > 0x10ffff) {
            return 0;
        }
    }
    bool is_control = point < ' ' && point != '\t' && point != '\n' && point != '\r';
    return is_control || is_high_surrogate(point) || is_low_surrogate(point) ? 0 : point;
}

static int compare_entities(const void *first, const void *second) {
    struct span a = ((const struct entity *)first)->name;
    struct span b = ((const struct entity *)second)->name;
    return a.size == b.size ? memcmp(a.data, b.data, a.size) : a.size < b.size ? -1 : 1;
}

static const struct entity *find_entity(const struct xml *xml, struct span name) {
    struct entity **found = tfind(&(struct entity){.name = name}, &xml->entities, compare_entities);
    return found ? *found : NULL;
}

// From what follows "<!ENTITY". The first of a name counts, XML's own cannot be changed, and an
// external one stays unknown.
static void declare_entity(struct xml *xml, struct span text) {
    text = after_blanks(text);
    struct span name = leading_name(text);
    text = after_blanks(span_after(text, name.size));
    uint32_t own = named_character(name);
    if (name.size == 0 || !starts_with_quote(text) || (own > 0 && own < 0x80) ||
        find_entity(xml, name)) {
        return;
    }
    xml->entities_size += ENTITY_OVERHEAD + name.size + text.size;
    if (xml->entities_size > MAX_ENTITIES_SIZE) {
        xml->refusal = "the entities in the XML take more than 4 MiB";
        return;
    }
    struct entity *entity = allocate(1, sizeof *entity + name.size + text.size);
    char *start = mempcpy(entity + 1, name.data, name.size);
    char *out = start;
    char quote = text.data[0];
    // XML replaces numbers here already, so they can make markup. Those beyond ASCII cannot, and
    // wait, since this text is in the document's encoding.
    for (text = span_after(text, 1); text.size > 0 && text.data[0] != quote;) {
        struct span reference = reference_at(text);
        uint32_t point = span_starts_with(reference, "#") ? numbered_character(reference) : 0;
        bool is_replaced = point > 0 && point < 0x80;
        *out++ = is_replaced ? (char)point : text.data[0];
        text = span_after(text, is_replaced ? reference.size + 2 : 1);
    }
    entity->name = (struct span){start - name.size, name.size};
    entity->text = span_between(start, out);
    tsearch(entity, &xml->entities, compare_entities);
}

// If the innermost source starts with a declared entity, its text becomes a source in its turn.
static bool enter_entity(struct xml *xml) {
    struct span *source = &xml->sources[xml->source_depth];
    const struct entity *entity = xml->entities ? find_entity(xml, reference_at(*source)) : NULL;
    if (!entity) {
        return false;
    }
    *source = span_after(*source, entity->name.size + 2);
    xml->expanded_size += entity->text.size;
    if (xml->source_depth >= MAX_ENTITY_DEPTH) {
        xml->refusal = "the entities in the XML are nested deeper than 64 levels";
    } else if (xml->expanded_size > FREE_EXPANSION + 10 * token_offset(xml)) {
        xml->refusal = "the entities in the XML expand too far";
    } else {
        xml->sources[++xml->source_depth] = entity->text;
    }
    return true;
}

// How much at the start of the text stays as it is. As in browsers, that goes for ASCII in any
// encoding: iconv's Shift_JIS has an overline in place of "~".
static size_t plain_size(const struct xml *xml, struct span text) {
    size_t size = text.data[0] == '&';
    for (; size + SIMD_WIDTH <= text.size; size += SIMD_WIDTH) {
        simd_flags bytes = (simd_flags)simd_load(text.data + size);
        if (simd_mask((bytes < ' ') | (bytes == '&'))) {
            break;
        }
    }
    while (size < text.size) {
        signed char c = (signed char)text.data[size];
        if (c >= ' ' && c != '&') {
            size++;
            continue;
        }
        size_t step =
            c < 0 && !xml->converter ? utf8_decode(span_after(text, size), &(uint32_t){0}) : 0;
        if (step == 0) {
            break;
        }
        size += step;
    }
    return size;
}

// Adds a run of plain text, or one other character, and returns how much of the text that was.
static size_t add_characters(const struct xml *xml, struct span text, enum xml_kind kind,
                             struct xml_value *value) {
    struct span reference = reference_at(text);
    if (reference.size > 0 && kind != XML_CDATA) {
        uint32_t point =
            reference.data[0] == '#' ? numbered_character(reference) : named_character(reference);
        char encoded[4];
        append(&value->text, span_between(encoded, put_utf8(encoded, point)));
        value->fault = point > 0 ? NULL : "holds an entity that is external or not known";
        return reference.size + strlen("&;");
    }
    char first = text.data[0];
    size_t size = plain_size(xml, text);
    if (size > 0) {
        buffer_append(&value->text, text.data, size);
    } else if ((unsigned char)first >= 0x80) {
        size = convert_character(xml, text, &value->text);
        value->fault = size > 0 ? NULL : "is not in the encoding that the XML declares, or UTF-8";
    } else if (first == '\t' || first == '\n' || first == '\r') {
        size = span_starts_with(text, "\r\n") ? 2 : 1;
        buffer_append(&value->text, kind == XML_START ? " " : first == '\t' ? "\t" : "\n", 1);
    } else {
        value->fault = first == '\x1b' ? "holds an escape, as in ISO-2022-JP; convert it to UTF-8"
                                       : "holds a control character";
    }
    return size;
}

void xml_decode(struct xml *xml, struct span text, enum xml_kind kind, struct xml_value *value) {
    size_t outer_depth = xml->source_depth++;
    xml->sources[xml->source_depth] = text;
    while (xml->source_depth > outer_depth && !value->fault) {
        struct span *source = &xml->sources[xml->source_depth];
        if (xml->refusal) {
            value->fault = "is past a limit";
        } else if (source->size == 0) {
            xml->source_depth--;
        } else if (kind == XML_CDATA || !enter_entity(xml)) {
            *source = span_after(*source, add_characters(xml, *source, kind, value));
        }
        if (value->text.size > XML_MAX_VALUE_SIZE) {
            buffer_free(&value->text);
            xml_cleared(value)->fault = "is longer than 64 KiB";
        }
    }
    xml->source_depth = outer_depth;
}

// Attributes

// The size of a value after its opening quote. In href='/it's', the second quote is followed by no
// further attribute, and so ends nothing. As in HTML, a value without quotes ends at a blank.
static size_t value_size(struct span text, char quote) {
    size_t size = 0;
    while (!quote && size < text.size && !is_blank(text.data[size])) {
        size++;
    }
    for (; quote && size < text.size; size++) {
        size = (size_t)(span_find(span_after(text, size), quote) - text.data);
        struct span rest = span_after(text, MIN(size + 1, text.size));
        size_t name_size = leading_name(rest).size;
        if (name_size == 0 || span_starts_with(span_after(rest, name_size), "=")) {
            break;
        }
    }
    return size;
}

// Takes the first attribute off the text, and passes over what is none.
static bool take_attribute(struct span *text, struct span *name, struct span *value) {
    struct span rest = *text;
    do {
        if (rest.size == 0) {
            return false;
        }
        *name = leading_name(rest);
        rest = after_blanks(span_after(rest, MAX(name->size, 1)));
    } while (!span_starts_with(rest, "="));

    rest = after_blanks(span_after(rest, 1));
    char quote = starts_with_quote(rest) ? rest.data[0] : '\0';
    rest = span_after(rest, quote ? 1 : 0);
    *value = (struct span){rest.data, value_size(rest, quote)};
    *text = span_after(rest, value->size);
    return !quote || text->size > 0;
}

bool xml_read_attribute(struct xml *xml, const struct xml_token *tag, const char *name,
                        struct xml_value *value) {
    xml_cleared(value);
    struct span found;
    struct span text;
    for (struct span rest = tag->text; take_attribute(&rest, &found, &text);) {
        if (equal_ignoring_case(found, span_of(name))) {
            value->has_other_case = !span_equal(found, span_of(name));
            xml_decode(xml, text, XML_START, value);
            return true;
        }
    }
    return false;
}

// Tokens

uint64_t xml_line(struct xml *xml) {
    framer_advance(&xml->records->framer, xml->passed_size);
    xml->passed_size = 0;
    return xml->records->framer.line_count + 1;
}

// Adds to the innermost source, which may move. False if nothing more can come.
static bool read_on(struct xml *xml) {
    if (xml->source_depth > 0) {
        return false;
    }
    xml_line(xml);
    bool has_read = records_read_on(xml->records);
    xml->sources[0] = stream_span(xml->records->framer.text);
    return has_read;
}

// The byte at this distance in the innermost source; NUL past its end.
static inline char peek(struct xml *xml, size_t at) {
    const struct span *source = &xml->sources[xml->source_depth];
    while (at >= source->size) {
        if (!read_on(xml)) {
            return 0;
        }
    }
    return source->data[at];
}

// Moves to the next of these bytes in that source. False, at its end, if there is none. A NUL
// follows every source, for strcspn().
static inline bool seek(struct xml *xml, size_t *at, const char *stops) {
    const struct span *source = &xml->sources[xml->source_depth];
    do {
        for (; *at < source->size; ++*at) {
            *at += strcspn(source->data + *at, stops);
            if (*at == source->size || source->data[*at]) {
                break;
            }
        }
    } while (*at == source->size && read_on(xml));
    return *at < source->size;
}

static bool is_next(struct xml *xml, const char *text) {
    size_t size = 0;
    while (text[size] && peek(xml, size) == text[size]) {
        size++;
    }
    return !text[size];
}

// Whether a "<" before this character is more than text.
static bool begins_markup(char c) {
    return is_letter(c) || c == '/' || c == '!' || c == '?' || c == '_' || (unsigned char)c >= 0x80;
}

// Each find_ function returns the size of the token that the innermost source starts with, or 0 if
// it has no end.

static size_t find_text(struct xml *xml, bool is_in_root) {
    const struct span *source = &xml->sources[xml->source_depth];
    size_t size = 0;
    for (; seek(xml, &size, !is_in_root ? "<\r\n" : xml->entities ? "<&" : "<"); size++) {
        char c = source->data[size];
        if (c == '\r' || c == '\n') {
            return size + 1;
        }
        // A line of a plain list may hold "<", and only the next document's "<?xml" ends it early.
        bool is_url =
            !is_in_root && url_scheme_size(trim((struct span){source->data, MIN(size, 64)}));
        if (size > 0 && (c == '&' || (is_url ? peek(xml, size + 1) == '?'
                                             : begins_markup(peek(xml, size + 1))))) {
            return size;
        }
    }
    return xml->source_depth > 0 || xml->records->framer.text->flow == FLOW_END ? size : 0;
}

static inline bool ends_with(struct span text, const char *end) {
    size_t size = strlen(end);
    return text.size >= size && to_lower(span_end(text)[-2]) == end[size - 2] &&
           equal_ignoring_case(span_after(text, text.size - size), span_of(end));
}

// A section that was left open would end with the next of its kind, and hide the entries between.
// But CDATA that starts with ">" goes on from one that was split to quote a "]]>", and may well
// show entries.
static size_t find_section(struct xml *xml, const struct section *section) {
    const struct span *source = &xml->sources[xml->source_depth];
    uint64_t *unclosed_before = &xml->unclosed_before[section - SECTIONS];
    if (xml->source_depth == 0 && token_offset(xml) < *unclosed_before) {
        return 0;
    }
    size_t start = strlen(section->opener);
    bool is_quoting = peek(xml, start) == '>';
    bool holds_entry = false;
    for (size_t end = start; seek(xml, &end, ">"); start = ++end) {
        struct span piece = {source->data + start, end + 1 - start};
        if (holds_entry &&
            memmem(piece.data, piece.size, section->opener, strlen(section->opener))) {
            break;
        }
        if (ends_with(piece, section->closer)) {
            return end + 1;
        }
        holds_entry |=
            !is_quoting && (ends_with(piece, "</item>") || ends_with(piece, "</entry>") ||
                            ends_with(piece, "</url>") || ends_with(piece, "</sitemap>"));
    }
    *unclosed_before = xml->source_depth == 0 ? token_offset(xml) + start : *unclosed_before;
    return 0;
}

static size_t find_tag_end(struct xml *xml, bool may_quote_markup) {
    char quote = 0;
    for (size_t size = 1; seek(xml, &size, "<>\"'"); size++) {
        char c = peek(xml, size);
        if (c == '>' && !quote) {
            return size + 1;
        }
        if (c == '<' && !(quote && may_quote_markup) && begins_markup(peek(xml, size + 1))) {
            return size;
        }
        if ((c == '"' || c == '\'') && (!quote || quote == c)) {
            quote = quote ? 0 : c;
        }
    }
    return 0;
}

// The tag is given without its "<" and ">".
static void read_tag(struct xml *xml, struct span tag, bool is_prolog, struct xml_token *token) {
    char first = tag.data[0];
    struct span name = leading_name(span_after(tag, is_name_character(first) ? 0 : 1));
    const char *colon = memchr(name.data, ':', name.size);
    token->whole_name = name;
    token->name = colon ? span_between(colon + 1, span_end(name)) : name;
    token->text = span_between(span_end(name), span_end(tag));
    if (is_name_character(first)) {
        token->kind = XML_START;
        token->is_empty = tag.data[tag.size - 1] == '/';
        token->text.size -= token->is_empty;
    } else if (first == '/') {
        token->kind = XML_END;
    } else if (first == '?' && span_equal(name, span_of("xml"))) {
        token->kind = XML_DECLARATION;
        xml_read_attribute(xml, token, "encoding", &xml->scratch);
        name = leading_name(trim(buffer_span(&xml->scratch.text)));
        size_t size = MIN(name.size, sizeof xml->declared_encoding - 1);
        *(char *)mempcpy(xml->declared_encoding, name.data, size) = 0;
    } else if (first == '!' && is_prolog && span_equal(name, span_of("ENTITY"))) {
        declare_entity(xml, token->text);
    } else if (first == '!' && is_prolog && span_equal(name, span_of("DOCTYPE"))) {
        tdestroy(xml->entities, free);
        xml->entities = NULL;
        xml->entities_size = 0;
    }
}

static size_t find_token(struct xml *xml, bool is_in_root, struct xml_token *token) {
    const struct span *source = &xml->sources[xml->source_depth];
    *token = (struct xml_token){.kind = XML_TEXT};
    if (peek(xml, 0) != '<' || !begins_markup(peek(xml, 1))) {
        size_t size = find_text(xml, is_in_root);
        token->text = (struct span){source->data, size};
        return span_equal(*source, span_of("<")) ? 0 : size;
    }
    char first = peek(xml, 1);
    bool may_be_section =
        first == '!' ||
        (first == '?' && !(is_next(xml, "<?xml") && !is_name_character(peek(xml, 5))));
    for (const struct section *at = SECTIONS; may_be_section && at < SECTIONS + COUNT_OF(SECTIONS);
         at++) {
        if (is_next(xml, at->opener)) {
            size_t size = find_section(xml, at);
            size_t start = strlen(at->opener);
            token->kind = size > 0 ? at->kind : XML_UNCLOSED;
            token->text = size > 0 ? span_between(source->data + start,
                                                  source->data + size - strlen(at->closer))
                                   : span_of(at->opener);
            return size > 0 || xml->source_depth > 0 ? size : start;
        }
    }
    bool is_prolog = !is_in_root && xml->source_depth == 0;
    size_t size =
        find_tag_end(xml, is_prolog && (is_next(xml, "<!ENTITY") || is_next(xml, "<!DOCTYPE")));
    token->kind = XML_OTHER;
    if (size > 0) {
        bool is_closed = source->data[size - 1] == '>';
        read_tag(xml, (struct span){source->data + 1, size - 1 - is_closed}, is_prolog, token);
    }
    return size;
}

bool xml_next(struct xml *xml, bool is_in_root, struct xml_token *token) {
    const struct stream *text = xml->records->framer.text;
    while (!xml->refusal) {
        struct span *source = &xml->sources[xml->source_depth];
        if (xml->source_depth == 0) {
            xml->passed_size = stream_span(text).size - source->size;
        }
        size_t size = find_token(xml, is_in_root, token);
        if (size == 0 && xml->source_depth == 0) {
            xml->refusal =
                text->flow == FLOW_MORE ? "a tag or a text in the XML is longer than 32 MiB" : NULL;
            return false;
        }
        // An entity may hold elements, so its text is cut into tokens like the input.
        if (size == 0) {
            xml->source_depth--;
        } else if (token->kind != XML_TEXT || !is_in_root || !enter_entity(xml)) {
            *source = span_after(*source, size);
            return !xml->refusal;
        }
    }
    return false;
}

// Links

bool xml_is_relative(struct span link) {
    struct span scheme = span_between(link.data, span_find(link, ':'));
    return scheme.size == link.size || span_has(scheme, '/') || span_has(scheme, '?') ||
           span_has(scheme, '#');
}

void xml_resolve(struct span base, struct span link, struct buffer *into) {
    struct url from = {0};
    bool is_whole = base.size > 0 && url_split(base, &from);
    if (base.size == 0 || !xml_is_relative(link) || (!is_whole && !xml_is_relative(base))) {
        append(into, link);
        return;
    }
    if (span_starts_with(link, "//")) {
        append(into, (struct span){base.data, is_whole ? from.scheme.size + strlen(":") : 0});
        append(into, link);
        return;
    }
    if (!is_whole) {
        url_split_tail(base, &from);
    }
    struct url to;
    url_split_tail(link, &to);
    append(into, span_between(base.data, from.path.data));
    if (to.path.size == 0) {
        append(into, from.path);
        append(into, to.query.size > 0 ? to.query : from.query);
    } else {
        size_t start = into->size;
        if (to.path.data[0] != '/') {
            const char *slash = memrchr(from.path.data, '/', from.path.size);
            append(into,
                   slash ? span_between(from.path.data, slash + 1) : span_of(is_whole ? "/" : ""));
        }
        append(into, to.path);
        if (into->data[start] == '/') {
            char *end = url_remove_dot_segments(into->data + start, into->data + into->size);
            into->size = (size_t)(end - into->data);
        }
        append(into, to.query);
    }
    append(into, to.fragment);
}

// Open elements

static void bind(struct xml *xml, struct span prefix, struct span uri,
                 struct xml_element *element) {
    if (element->binding_count == MAX_BINDINGS) {
        xml->refusal = "the XML declares more than 256 namespaces at once";
        return;
    }
    xml_decode(xml, uri, XML_START, xml_cleared(&xml->scratch));
    uri = xml->scratch.fault ? uri : buffer_span(&xml->scratch.text);
    // Feeds spell this one with either scheme, and with or without the last slash.
    bool is_media =
        span_starts_with(span_after(uri, url_scheme_size(uri)), "://search.yahoo.com/mrss");
    xml->bindings[element->binding_count++] =
        (struct binding){checksum_of(prefix), checksum_of(is_media ? span_of(XML_MEDIA) : uri)};
}

static void set_base(struct xml *xml, struct span text, struct xml_element *element) {
    xml_decode(xml, text, XML_START, xml_cleared(&xml->scratch));
    struct buffer base = {0};
    xml_resolve(element->base, trim(buffer_span(&xml->scratch.text)), &base);
    size_t start = (size_t)(span_end(element->base) - xml->bases);
    if (text.size > XML_MAX_VALUE_SIZE || start + base.size > XML_MAX_BASE_SIZE) {
        xml->refusal = "the values of xml:base are longer than 4 KiB";
    } else if (!xml->scratch.fault && base.size > 0) {
        element->base = (struct span){memcpy(xml->bases + start, base.data, base.size), base.size};
    }
    buffer_free(&base);
}

void xml_open(struct xml *xml, const struct xml_token *tag, struct xml_element *element) {
    element->name = checksum_of(tag->whole_name);
    struct span name;
    struct span value;
    for (struct span rest = tag->text; !xml->refusal && take_attribute(&rest, &name, &value);) {
        if (span_equal(name, span_of("xmlns")) || span_starts_with(name, "xmlns:")) {
            bind(xml, span_after(name, MIN(name.size, strlen("xmlns:"))), value, element);
        } else if (span_equal(name, span_of("xml:base"))) {
            set_base(xml, value, element);
        }
    }
    size_t prefix_size = tag->whole_name.size - tag->name.size; // with its colon
    uint64_t prefix = checksum_of((struct span){tag->whole_name.data, MAX(prefix_size, 1) - 1});
    size_t count = element->binding_count;
    while (count > 0 && xml->bindings[count - 1].prefix != prefix) {
        count--;
    }
    element->namespace = count > 0 ? xml->bindings[count - 1].namespace : prefix;
}

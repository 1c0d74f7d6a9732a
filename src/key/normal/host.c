#include "key/normal/host.h"

#include "base/span.h"
#include "key/normal/punycode.h"
#include "key/text.h"

#define PUNYCODE_PREFIX "xn--"
#define MAX_LABEL_SIZE 63 // in DNS

// As browsers do, for the capitals of four alphabets and the East Asian dots. Never to more bytes.
static uint32_t fold(uint32_t point) {
    static const struct {
        uint32_t first;
        uint32_t last;
        uint32_t step;
        uint32_t folded_first;
    } ranges[] = {
        {0xc0, 0xd6, 1, 0xe0},    {0xd8, 0xde, 1, 0xf8},    {0x100, 0x12e, 2, 0x101},
        {0x134, 0x136, 2, 0x135}, {0x139, 0x13d, 2, 0x13a}, {0x141, 0x147, 2, 0x142},
        {0x14a, 0x176, 2, 0x14b}, {0x178, 0x178, 1, 0xff},  {0x179, 0x17d, 2, 0x17a},
        {0x218, 0x21a, 2, 0x219}, {0x386, 0x386, 1, 0x3ac}, {0x388, 0x38a, 1, 0x3ad},
        {0x38c, 0x38c, 1, 0x3cc}, {0x38e, 0x38f, 1, 0x3cd}, {0x391, 0x3a1, 1, 0x3b1},
        {0x3a3, 0x3ab, 1, 0x3c3}, {0x400, 0x40f, 1, 0x450}, {0x410, 0x42f, 1, 0x430},
        {0x48a, 0x4be, 2, 0x48b}, {0x531, 0x556, 1, 0x561}, {0x3002, 0x3002, 1, '.'},
        {0xff0e, 0xff0e, 1, '.'}, {0xff61, 0xff61, 1, '.'},
    };
    for (size_t i = 0; i < COUNT_OF(ranges) && point >= ranges[i].first; i++) {
        uint32_t offset = point - ranges[i].first;
        if (point <= ranges[i].last && offset % ranges[i].step == 0) {
            return ranges[i].folded_first + offset;
        }
    }
    return point;
}

static char *put_folded(char *out, struct span text) {
    while (text.size > 0) {
        uint32_t point;
        size_t size = utf8_decode(text, &point);
        if (size > 1) {
            out = put_utf8(out, fold(point));
        } else {
            *out++ = text.data[0];
        }
        text = span_after(text, size > 1 ? size : 1);
    }
    return out;
}

// Whether it has two spellings. Punycode for a capital or a dot is not that of any host.
static bool is_international(const struct label *label) {
    bool has_non_ascii = false;
    for (size_t i = 0; i < label->count; i++) {
        uint32_t point = label->points[i];
        char c = (char)point;
        if (point < 0x80 ? !is_letter(c) && !is_digit(c) && c != '-' && c != '_'
                         : fold(point) != point) {
            return false;
        }
        has_non_ascii |= point >= 0x80;
    }
    return has_non_ascii;
}

static bool read_unicode(struct span text, struct label *label) {
    for (label->count = 0; text.size > 0 && label->count < MAX_LABEL_POINTS; label->count++) {
        size_t size = utf8_decode(text, &label->points[label->count]);
        if (size == 0) {
            return false;
        }
        text = span_after(text, size);
    }
    return text.size == 0;
}

static bool read_international(struct span text, struct label *label) {
    bool is_read = span_starts_with(text, PUNYCODE_PREFIX)
                       ? punycode_decode(span_after(text, strlen(PUNYCODE_PREFIX)), label)
                       : read_unicode(text, label);
    return is_read && is_international(label);
}

// Of the two spellings the shorter is written, so that a form never outgrows its URL.
static char *put_label(char *out, struct span text) {
    struct label label;
    char unicode[4 * MAX_LABEL_POINTS];
    char ascii[sizeof PUNYCODE_PREFIX + MAX_PUNYCODE_SIZE] = PUNYCODE_PREFIX;
    if (read_international(text, &label)) {
        char *end = unicode;
        for (size_t i = 0; i < label.count; i++) {
            end = put_utf8(end, label.points[i]);
        }
        struct span plain = span_between(unicode, end);
        struct span coded =
            span_between(ascii, punycode_encode(&label, ascii + strlen(PUNYCODE_PREFIX)));
        if (coded.size <= MAX_LABEL_SIZE && (span_equal(text, plain) || span_equal(text, coded))) {
            text = coded.size < plain.size ? coded : plain;
        }
    }
    return (char *)memmove(out, text.data, text.size) + text.size;
}

char *respell_host(char *start, const char *end) {
    struct span rest = span_between(start, put_folded(start, span_between(start, end)));
    if (rest.size >= 2 && span_end(rest)[-1] == '.' && span_end(rest)[-2] != '.') {
        rest.size--;
    }
    for (char *out = start;; *out++ = '.') {
        struct span label = span_between(rest.data, span_find(rest, '.'));
        out = put_label(out, label);
        if (label.size == rest.size) {
            return out;
        }
        rest = span_after(rest, label.size + 1);
    }
}

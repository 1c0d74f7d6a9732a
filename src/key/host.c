#include "key/host.h"

#include "key/text.h"

// A label is coded as its ASCII, a "-", and then one number for each other character, lowest
// first. The number counts the steps, through all places and code points, since the one before.

#define BASE 36
#define FIRST_POINT 0x80
#define LAST_POINT 0x10ffff
#define FIRST_BIAS 72
#define MAX_STEPS ((uint64_t)(LAST_POINT + 1) * (MAX_LABEL_POINTS + 1))

static const char DIGITS[BASE + 1] = "abcdefghijklmnopqrstuvwxyz0123456789";

// A digit below this is the last of its number. Places count from 1.
static uint64_t threshold(uint64_t place, uint64_t bias) {
    uint64_t level = place * BASE;
    return level <= bias ? 1 : level >= bias + 26 ? 26 : level - bias;
}

static uint64_t next_bias(uint64_t steps, size_t point_count, bool is_first) {
    steps /= is_first ? 700 : 2;
    steps += steps / point_count;
    uint64_t bias = 0;
    for (; steps > 455; bias += BASE) {
        steps /= BASE - 1;
    }
    return bias + BASE * steps / (steps + 38);
}

static char *put_number(char *out, uint64_t number, uint64_t bias) {
    for (uint64_t place = 1, least; number >= (least = threshold(place, bias)); place++) {
        *out++ = DIGITS[least + (number - least) % (BASE - least)];
        number = (number - least) / (BASE - least);
    }
    *out++ = DIGITS[number];
    return out;
}

static bool take_number(struct span *text, uint64_t bias, uint64_t *number) {
    *number = 0;
    for (uint64_t place = 1, weight = 1; text->size > 0 && *number <= MAX_STEPS; place++) {
        const char *found = strchr(DIGITS, text->data[0]);
        if (!found || !*found) {
            return false;
        }
        uint64_t digit = (uint64_t)(found - DIGITS);
        *text = span_after(*text, 1);
        *number += digit * weight;
        if (digit < threshold(place, bias)) {
            return true;
        }
        weight *= BASE - threshold(place, bias);
    }
    return false;
}

static uint32_t least_point_from(const struct label *label, uint32_t bound) {
    uint32_t least = LAST_POINT;
    for (size_t i = 0; i < label->count; i++) {
        least = label->points[i] >= bound && label->points[i] < least ? label->points[i] : least;
    }
    return least;
}

char *punycode_encode(const struct label *label, char *out) {
    size_t ascii_count = 0;
    for (size_t i = 0; i < label->count; i++) {
        if (label->points[i] < FIRST_POINT) {
            out[ascii_count++] = (char)label->points[i];
        }
    }
    out = ascii_count > 0 ? stpcpy(out + ascii_count, "-") : out;

    uint64_t steps = 0;
    uint64_t bias = FIRST_BIAS;
    size_t done = ascii_count;
    for (uint32_t point = FIRST_POINT; done < label->count; point++, steps++) {
        uint32_t next = least_point_from(label, point);
        steps += (uint64_t)(next - point) * (done + 1);
        point = next;
        for (size_t i = 0; i < label->count; i++) {
            steps += label->points[i] < point;
            if (label->points[i] == point) {
                out = put_number(out, steps, bias);
                bias = next_bias(steps, done + 1, done == ascii_count);
                steps = 0;
                done++;
            }
        }
    }
    return out;
}

bool punycode_decode(struct span text, struct label *label) {
    if (text.size > MAX_LABEL_POINTS) {
        return false;
    }
    const char *dash = memrchr(text.data, '-', text.size);
    size_t ascii_count = dash ? (size_t)(dash - text.data) : 0;
    for (label->count = 0; label->count < ascii_count; label->count++) {
        label->points[label->count] = (unsigned char)text.data[label->count];
    }
    text = span_after(text, dash ? ascii_count + 1 : 0);

    uint64_t point = FIRST_POINT;
    for (uint64_t at = 0, bias = FIRST_BIAS, steps; text.size > 0; at++, label->count++) {
        if (!take_number(&text, bias, &steps)) {
            return false;
        }
        bias = next_bias(steps, label->count + 1, label->count == ascii_count);
        point += (at + steps) / (label->count + 1);
        at = (at + steps) % (label->count + 1);
        if (point > LAST_POINT || (point >= 0xd800 && point <= 0xdfff)) {
            return false;
        }
        memmove(&label->points[at + 1], &label->points[at], (label->count - at) * sizeof(uint32_t));
        label->points[at] = (uint32_t)point;
    }
    return true;
}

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
    char *out = start;
    for (struct span label; next_item(&rest, '.', &label);) {
        out = put_label(out, label);
        out = rest.data ? mempcpy(out, ".", 1) : out;
    }
    return out;
}

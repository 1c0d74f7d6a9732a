// Classes of characters, and searching, comparing and trimming text. Nothing here depends on the
// locale, since keys are stored.
#pragma once

#include "base/span.h"

#define UTF8_BOM "\xef\xbb\xbf"

// Space, tab, LF, VT, FF or CR.
static inline bool is_blank(char c) {
    return c == ' ' || (c >= '\t' && c <= '\r');
}

static inline bool is_digit(char c) {
    return c >= '0' && c <= '9';
}

static inline char to_lower(char c) {
    return (char)(c >= 'A' && c <= 'Z' ? c - 'A' + 'a' : c);
}

static inline bool is_letter(char c) {
    return to_lower(c) >= 'a' && to_lower(c) <= 'z';
}

// -1 if it is not a hexadecimal digit.
static inline int hex_value(char c) {
    if (is_digit(c)) {
        return c - '0';
    }
    return to_lower(c) >= 'a' && to_lower(c) <= 'f' ? to_lower(c) - 'a' + 10 : -1;
}

// The byte that the text's leading "%XX" stands for, or -1.
static inline int escaped_byte(struct span text) {
    if (text.size < 3 || text.data[0] != '%' || hex_value(text.data[1]) < 0 ||
        hex_value(text.data[2]) < 0) {
        return -1;
    }
    return hex_value(text.data[1]) * 16 + hex_value(text.data[2]);
}

static inline struct span span_between(const char *start, const char *end) {
    return (struct span){start, (size_t)(end - start)};
}

static inline const char *span_end(struct span span) {
    return span.data + span.size;
}

// The first `c`, or the end.
static inline const char *span_find(struct span span, char c) {
    const char *found = memchr(span.data, c, span.size);
    return found ? found : span_end(span);
}

static inline bool span_has(struct span span, char c) {
    return span_find(span, c) != span_end(span);
}

// Takes the text up to the next separator off a list. False once the last item, which may be empty,
// has been taken.
static inline bool next_item(struct span *list, char separator, struct span *item) {
    if (!list->data) {
        return false;
    }
    *item = span_between(list->data, span_find(*list, separator));
    *list = item->size < list->size ? span_after(*list, item->size + 1) : (struct span){0};
    return true;
}

static inline bool equal_ignoring_case(struct span a, struct span b) {
    if (a.size != b.size) {
        return false;
    }
    for (size_t i = 0; i < a.size; i++) {
        if (a.data[i] != b.data[i] && to_lower(a.data[i]) != to_lower(b.data[i])) {
            return false;
        }
    }
    return true;
}

static inline bool starts_with_ignoring_case(struct span text, const char *prefix) {
    size_t size = strlen(prefix);
    return text.size >= size &&
           equal_ignoring_case((struct span){text.data, size}, span_of(prefix));
}

// Removes blanks from both ends and BOMs from the start, but never the blank `kept`: a tab at the
// edge of a tab-separated row stands for an empty cell.
static inline struct span trim_except(struct span text, char kept) {
    while (text.size > 0) {
        if (is_blank(text.data[0]) && text.data[0] != kept) {
            text = span_after(text, 1);
        } else if (span_starts_with(text, UTF8_BOM)) {
            text = span_after(text, strlen(UTF8_BOM));
        } else {
            break;
        }
    }
    while (text.size > 0 && is_blank(span_end(text)[-1]) && span_end(text)[-1] != kept) {
        text.size--;
    }
    return text;
}

static inline struct span trim(struct span text) {
    // Nearly all text starts and ends with a visible ASCII character.
    if (text.size > 0 && (signed char)text.data[0] > ' ' &&
        (unsigned char)text.data[text.size - 1] > ' ') {
        return text;
    }
    return trim_except(text, 0);
}

// Reads text that is all digits, and saturates rather than overflows.
static inline bool parse_digits(struct span text, size_t *number) {
    *number = 0;
    for (size_t i = 0; i < text.size; i++) {
        if (!is_digit(text.data[i])) {
            return false;
        }
        *number = *number >= SIZE_MAX / 10 ? SIZE_MAX : *number * 10 + (size_t)(text.data[i] - '0');
    }
    return text.size > 0;
}

static inline bool is_high_surrogate(uint32_t unit) {
    return unit >= 0xd800 && unit < 0xdc00;
}

static inline bool is_low_surrogate(uint32_t unit) {
    return unit >= 0xdc00 && unit < 0xe000;
}

// Returns the end of what it wrote. A lone surrogate is encoded like any other number, so that
// texts that differ stay different.
static inline char *put_utf8(char *out, uint32_t code_point) {
    static const uint32_t lead_bits[] = {0x00, 0xc0, 0xe0, 0xf0};
    int followers = (code_point >= 0x80) + (code_point >= 0x800) + (code_point >= 0x10000);
    *out++ = (char)(lead_bits[followers] | code_point >> 6 * followers);
    while (followers-- > 0) {
        *out++ = (char)(0x80 | (code_point >> 6 * followers & 0x3f));
    }
    return out;
}

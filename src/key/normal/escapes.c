#include "key/normal/escapes.h"

#include "key/normal_rules.h"

// Bytes are decoded rather than escaped, so that a form never outgrows its URL.
static bool needs_no_escape(char c, uint32_t rules) {
    if (is_letter(c) || is_digit(c) || c == '-' || c == '.' || c == '_' || c == '~') {
        return rules & NORMAL_SYNTAX;
    }
    return (unsigned char)c >= 0x80 ||
           ((rules & NORMAL_ESCAPES) && c != 0 && strchr("!\"'()*<>[]^`{|}", c));
}

// After a stray "%", a decoded digit could make up an escape that the URL never had.
static bool would_extend_escape(struct span written, char c) {
    const char *end = span_end(written);
    return hex_value(c) >= 0 && ((written.size >= 1 && end[-1] == '%') ||
                                 (written.size >= 2 && end[-2] == '%' && hex_value(end[-1]) >= 0));
}

char *put_normal_escapes(char *out, struct span text, uint32_t rules, bool lower_case) {
    static const char digits[] = "0123456789ABCDEF";
    const char *start = out;
    while (text.size > 0) {
        int byte = escaped_byte(text);
        char c = (char)(byte < 0 ? text.data[0] : byte);
        if (byte < 0 ||
            (needs_no_escape(c, rules) && !would_extend_escape(span_between(start, out), c))) {
            *out++ = (char)(lower_case ? to_lower(c) : c);
        } else {
            *out++ = '%';
            *out++ = digits[byte / 16];
            *out++ = digits[byte % 16];
        }
        text = span_after(text, byte < 0 ? 1 : 3);
    }
    return out;
}

// The digits of a leading "#38" or "#x26"; empty if there are none.
static struct span reference_digits(struct span text, bool *is_hex) {
    *is_hex = starts_with_ignoring_case(text, "#x");
    if (!span_starts_with(text, "#")) {
        return (struct span){text.data, 0};
    }
    const char *start = text.data + 1 + *is_hex;
    const char *at = start;
    while (at < span_end(text) && (*is_hex ? hex_value(*at) >= 0 : is_digit(*at))) {
        at++;
    }
    return span_between(start, at);
}

static bool is_before_semicolon(struct span part, struct span text) {
    return span_starts_with(span_between(span_end(part), span_end(text)), ";");
}

bool is_character_reference(char before, struct span fragment) {
    bool is_hex;
    struct span digits = reference_digits(fragment, &is_hex);
    return digits.size > 0 && (before == '&' || is_before_semicolon(digits, fragment));
}

// Of a leading "amp;", "#38;" or "#x26;"; or 0.
static size_t ampersand_name_size(struct span text) {
    if (span_starts_with(text, "amp;")) {
        return strlen("amp;");
    }
    bool is_hex;
    struct span digits = reference_digits(text, &is_hex);
    while (span_starts_with(digits, "0")) {
        digits = span_after(digits, 1);
    }
    bool is_ampersand =
        span_equal(digits, span_of(is_hex ? "26" : "38")) && is_before_semicolon(digits, text);
    return is_ampersand ? (size_t)(span_end(digits) + 1 - text.data) : 0;
}

char *put_plain_ampersands(char *out, struct span text) {
    while (text.size > 0) {
        char c = *out++ = text.data[0];
        text = span_after(text, 1);
        for (size_t size; c == '&' && (size = ampersand_name_size(text)) > 0;) {
            text = span_after(text, size);
        }
    }
    return out;
}

char *put_plain_spaces(char *out, struct span tail) {
    const char *fragment = span_find(tail, '#');
    const char *query = span_find(span_between(tail.data, fragment), '?');
    while (tail.size > 0) {
        bool is_escaped = escaped_byte(tail) == ' ';
        bool is_plus = tail.data[0] == '+' && tail.data > query && tail.data < fragment;
        *out++ = (char)(is_escaped || is_plus ? ' ' : tail.data[0]);
        tail = span_after(tail, is_escaped ? 3 : 1);
    }
    return out;
}

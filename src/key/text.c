#include "key/text.h"

struct span trim_except(struct span text, char kept) {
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

bool parse_digits(struct span text, size_t *number) {
    *number = 0;
    for (size_t i = 0; i < text.size; i++) {
        if (!is_digit(text.data[i])) {
            return false;
        }
        *number = *number >= SIZE_MAX / 10 ? SIZE_MAX : *number * 10 + (size_t)(text.data[i] - '0');
    }
    return text.size > 0;
}

char *put_utf8(char *out, uint32_t code_point) {
    static const uint32_t lead_bits[] = {0x00, 0xc0, 0xe0, 0xf0};
    int followers = (code_point >= 0x80) + (code_point >= 0x800) + (code_point >= 0x10000);
    *out++ = (char)(lead_bits[followers] | code_point >> 6 * followers);
    while (followers-- > 0) {
        *out++ = (char)(0x80 | (code_point >> 6 * followers & 0x3f));
    }
    return out;
}

#include "cli/quote.h"

#include "base/utf8.h"

#define LIBBSD_NETBSD_VIS // either would do, but the header warns unless one is chosen
#include <bsd/vis.h>

// With C1, and the marks that make a terminal reorder text.
static bool is_control(uint32_t point) {
    return point < 0x20 || (point >= 0x7f && point < 0xa0) ||
           (point >= 0x202a && point <= 0x202e) || (point >= 0x2066 && point <= 0x2069);
}

void quote_for_terminal(struct buffer *into, const char *text) {
    for (struct span rest = span_of(text); rest.size > 0;) {
        uint32_t point;
        size_t size = utf8_decode(rest, &point);
        if (size > 0 && !is_control(point)) {
            buffer_append(into, rest.data, size);
        } else {
            char escape[8];
            vis(escape, (unsigned char)rest.data[0], VIS_OCTAL | VIS_WHITE, 0);
            buffer_printf(into, "%s", escape);
            size = 1;
        }
        rest = span_after(rest, size);
    }
    *buffer_reserve(into, 1) = '\0';
}

void quote_for_json(struct buffer *into, const char *text) {
    buffer_printf(into, "\"");
    for (struct span rest = span_of(text); rest.size > 0;) {
        uint32_t point;
        size_t size = utf8_decode(rest, &point);
        if (size == 0 || is_control(point)) {
            buffer_printf(into, "\\u%04x", size ? point : 0xfffd);
        } else {
            buffer_printf(into, "%s%.*s", point == '"' || point == '\\' ? "\\" : "", (int)size,
                          rest.data);
        }
        rest = span_after(rest, size ? size : 1);
    }
    buffer_printf(into, "\"");
}

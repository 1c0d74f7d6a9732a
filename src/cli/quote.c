#include "cli/quote.h"

#include "base/span.h"

#define LIBBSD_NETBSD_VIS // either would do, but the header warns unless one is chosen
#include <bsd/vis.h>
#include <ctype.h>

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

void quote_for_shell(struct buffer *into, const char *text) {
    bool is_plain = true;
    for (const char *at = text; *at; at++) {
        is_plain &= isalnum((unsigned char)*at) || strchr("%+,-./:@_", *at);
    }
    buffer_printf(into, "%s", is_plain ? "" : "'");
    for (; *text; text++) {
        buffer_printf(into, *text == '\'' ? "'\\'%c" : "%c", *text);
    }
    buffer_printf(into, "%s", is_plain ? "" : "'");
}

// The size of what leads up to a secret at `text`, or 0.
static size_t lead_size(const char *text, const char **secret_end) {
    static const char *const schemes[] = {"redis", "valkey", "unix"};
    size_t size = strspn(text, "abcdefghijklmnopqrstuvwxyz+");
    for (size_t i = 0; i < COUNT_OF(schemes); i++) {
        if (strncmp(text, schemes[i], strlen(schemes[i])) == 0 &&
            strncmp(text + size, "://", 3) == 0 && (*secret_end = strrchr(text, '@'))) {
            return size + 3;
        }
    }
    size = strlen("password=");
    *secret_end = text + strcspn(text, "& ");
    return strncmp(text, "password=", size) == 0 ? size : 0;
}

void quote_without_passwords(struct buffer *into, const char *text) {
    while (*text) {
        const char *secret_end;
        size_t size = lead_size(text, &secret_end);
        buffer_printf(into, "%.*s%s", size ? (int)size : 1, text, size ? "***" : "");
        text = size ? secret_end : text + 1;
    }
    *buffer_reserve(into, 1) = '\0';
}

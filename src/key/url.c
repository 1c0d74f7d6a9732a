#include "key/url.h"

#include "base/simd.h"
#include "key/text.h"

static bool is_scheme_character(char c) {
    return is_letter(c) || is_digit(c) || c == '+' || c == '-' || c == '.';
}

size_t url_scheme_size(struct span text) {
    size_t size = 0;
    while (size < text.size && is_scheme_character(text.data[size])) {
        size++;
    }
    bool marked = span_starts_with(span_after(text, size), "://");
    return marked && is_letter(text.data[0]) ? size : 0;
}

static bool has_control_character(struct span text) {
    size_t at = 0;
    simd_flags found = {0};
    for (; at + SIMD_WIDTH <= text.size; at += SIMD_WIDTH) {
        found |= simd_load(text.data + at) < ' ';
    }
    if (at > 0) {
        return simd_mask(found | (simd_load(span_end(text) - SIMD_WIDTH) < ' ')) != 0;
    }
    while (at < text.size && (unsigned char)text.data[at] >= ' ') {
        at++;
    }
    return at < text.size;
}

// Removes from the text, and returns, the first `mark` and all that follows it.
static struct span cut_from(struct span *text, char mark) {
    struct span tail = span_between(span_find(*text, mark), span_end(*text));
    text->size -= tail.size;
    return tail;
}

bool url_split_authority(struct span authority, struct url *url) {
    const char *at_sign = memrchr(authority.data, '@', authority.size);
    url->user = span_between(authority.data, at_sign ? at_sign + 1 : authority.data);

    struct span rest = span_after(authority, url->user.size);
    const char *bracket = span_starts_with(rest, "[") ? span_find(rest, ']') : rest.data;
    struct span from_bracket = span_between(bracket, span_end(rest));
    url->port = cut_from(&from_bracket, ':');
    url->host = span_between(rest.data, url->port.data);

    size_t number = 0;
    return !span_has(authority, ' ') &&
           (url->port.size <= 1 || parse_digits(span_after(url->port, 1), &number));
}

void url_split_tail(struct span tail, struct url *url) {
    url->fragment = cut_from(&tail, '#');
    url->query = cut_from(&tail, '?');
    url->path = tail;
}

static bool split_after(struct span text, size_t scheme_size, size_t slashes_size,
                        struct url *url) {
    if (text.size > URL_MAX_SIZE || has_control_character(text)) {
        return false;
    }
    url->scheme = (struct span){text.data, scheme_size};
    url->slashes = (struct span){text.data + scheme_size, slashes_size};
    url->is_for_web = scheme_size == 0 || url_default_port(url->scheme);
    url_split_tail(span_after(text, scheme_size + slashes_size), url);
    struct span authority = url->path;
    url->path = cut_from(&authority, '/');
    return url_split_authority(authority, url);
}

bool url_split(struct span text, struct url *url) {
    size_t scheme_size = url_scheme_size(text);
    return scheme_size > 0 && split_after(text, scheme_size, strlen("://"), url);
}

static bool looks_like_domain(struct span host) {
    for (size_t i = 0; i < host.size; i++) {
        char c = host.data[i];
        if (!is_letter(c) && !is_digit(c) && !strchr("-._", c) && (unsigned char)c < 0x80) {
            return false;
        }
    }
    const char *dot = span_find(host, '.');
    return dot > host.data && span_end(host) - dot > 1;
}

bool url_split_bare(struct span text, struct url *url) {
    bool has_slashes = span_starts_with(text, "//");
    if (!split_after(text, 0, has_slashes ? strlen("//") : 0, url)) {
        return false;
    }
    return span_starts_with(text, "/") ||
           (url->user.size == 0 && looks_like_domain(url->host) && url->port.size != strlen(":"));
}

char *url_remove_dot_segments(char *start, const char *end) {
    char *out = start;
    for (const char *at = start; at < end;) {
        struct span segment = span_between(at, span_find(span_between(at + 1, end), '/'));
        at = span_end(segment);
        if (span_equal(segment, span_of("/.."))) {
            char *parent_end = memrchr(start, '/', (size_t)(out - start));
            out = parent_end ? parent_end : start;
        } else if (!span_equal(segment, span_of("/."))) {
            memmove(out, segment.data, segment.size);
            out += segment.size;
            continue;
        }
        if (at == end) {
            *out++ = '/';
        }
    }
    return out;
}

const char *url_default_port(struct span scheme) {
    static const char *const ports[][2] = {
        {"https", "443"}, {"http", "80"}, {"wss", "443"}, {"ws", "80"}, {"ftp", "21"}};
    for (size_t i = 0; i < COUNT_OF(ports); i++) {
        if (equal_ignoring_case(scheme, span_of(ports[i][0]))) {
            return ports[i][1];
        }
    }
    return NULL;
}

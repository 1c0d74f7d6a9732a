#include "key/url.h"

#include "key/lanes.h"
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
    lane_flags found = {0};
    for (; at + LANE_COUNT <= text.size; at += LANE_COUNT) {
        found |= lanes_load(text.data + at) < ' ';
    }
    if (at > 0) {
        return lanes_mask(found | (lanes_load(span_end(text) - LANE_COUNT) < ' ')) != 0;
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

static bool split_authority(struct span authority, struct url *url) {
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

bool url_split(struct span text, struct url *url) {
    url->scheme = (struct span){text.data, url_scheme_size(text)};
    if (url->scheme.size == 0 || text.size > URL_MAX_SIZE || has_control_character(text)) {
        return false;
    }
    struct span rest = span_after(text, url->scheme.size + strlen("://"));
    url->fragment = cut_from(&rest, '#');
    url->query = cut_from(&rest, '?');
    url->path = cut_from(&rest, '/');
    return split_authority(rest, url);
}

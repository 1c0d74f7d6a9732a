#include "key/normal_quick.h"

#include "key/lanes.h"
#include "key/normal_query.h"
#include "key/normal_rules.h"
#include "key/text.h"

#include <sys/param.h>

// Whether a path follows, with no capital letter, user or port before it.
static bool has_plain_host(struct span text, size_t host_offset) {
    for (size_t at = host_offset; at < text.size; at += LANE_COUNT) {
        size_t loaded_at = MIN(at, text.size - LANE_COUNT);
        lanes bytes = lanes_load(text.data + loaded_at);
        lane_flags stops = (bytes == '/') | ((bytes >= ':') & (bytes <= 'Z'));
        uint32_t mask = lanes_mask(stops) >> (at - loaded_at);
        if (mask) {
            return text.data[at + (size_t)__builtin_ctz(mask)] == '/';
        }
    }
    return false;
}

struct marks {
    lane_flags of_work; // escapes, fragments and possible dot segments
    lane_flags of_query;
};

static inline void add_marks(struct marks *marks, const char *at) {
    lanes bytes = lanes_load(at);
    lane_flags dot_segments = (bytes == '.') & (lanes_load(at - 1) == '/');
    marks->of_work |= (bytes == '%') | (bytes == '#') | dot_segments;
    marks->of_query |= bytes == '?';
}

bool is_plainly_normal(struct span text, uint32_t rules) {
    bool secure = span_starts_with(text, "https://") && !(rules & NORMAL_SCHEME);
    if (text.size <= LANE_COUNT || !(secure || span_starts_with(text, "http://"))) {
        return false;
    }
    size_t host_offset = strlen("http://") + secure;
    if ((rules & NORMAL_WWW) && span_starts_with(span_after(text, host_offset), "www.")) {
        return false;
    }
    struct marks marks = {0};
    for (size_t at = host_offset; at + LANE_COUNT < text.size; at += LANE_COUNT) {
        add_marks(&marks, text.data + at);
    }
    add_marks(&marks, span_end(text) - LANE_COUNT);
    if (lanes_mask(marks.of_work) || !has_plain_host(text, host_offset)) {
        return false;
    }
    const char *path_end = lanes_mask(marks.of_query) ? span_find(text, '?') : span_end(text);
    if ((rules & NORMAL_SLASH) && path_end[-1] == '/') {
        return false;
    }
    return path_end == span_end(text) ||
           is_normal_query(span_between(path_end, span_end(text)), rules);
}

#include "key/normal/quick.h"

#include "base/simd.h"
#include "key/normal/query.h"
#include "key/normal_rules.h"
#include "key/text.h"

#include <sys/param.h>

// With its "://"; or 0 for any other than these two.
static size_t plain_scheme_size(const char *text, uint32_t rules) {
    if (memcmp(text, "https://", strlen("https://")) == 0) {
        return rules & NORMAL_SCHEME ? 0 : strlen("https://");
    }
    return memcmp(text, "http://", strlen("http://")) == 0 ? strlen("http://") : 0;
}

// Whether a path follows, with no capital letter, user or port before it.
static bool has_plain_host(struct span text, size_t host_offset) {
    for (size_t at = host_offset; at < text.size; at += SIMD_WIDTH) {
        size_t loaded_at = MIN(at, text.size - SIMD_WIDTH);
        simd_bytes bytes = simd_load(text.data + loaded_at);
        simd_flags stops = (bytes == '/') | ((bytes >= ':') & (bytes <= 'Z'));
        uint32_t mask = simd_mask(stops) >> (at - loaded_at);
        if (mask) {
            return text.data[at + (size_t)__builtin_ctz(mask)] == '/';
        }
    }
    return false;
}

struct marks {
    simd_flags of_work; // escapes, fragments and possible dot segments
    simd_flags of_query;
};

static inline void add_marks(struct marks *marks, const char *at) {
    simd_bytes bytes = simd_load(at);
    simd_flags dot_segments = (bytes == '.') & (simd_load(at - 1) == '/');
    marks->of_work |= (bytes == '%') | (bytes == '#') | dot_segments;
    marks->of_query |= bytes == '?';
}

// Signs of work for the rules "host", "escapes" and "session".
static bool has_rare_marks(struct span text) {
    simd_flags found = {0};
    for (size_t at = 1; at < text.size; at += SIMD_WIDTH) {
        const char *start = text.data + MIN(at, text.size - SIMD_WIDTH);
        simd_bytes bytes = simd_load(start);
        simd_bytes before = simd_load(start - 1);
        found |= (bytes == ';') | (bytes == '+') | (bytes >= 0x80) |
                 ((before == '-') & (bytes == '-')) | ((before == '.') & (bytes == '/'));
    }
    return simd_mask(found) != 0;
}

bool is_plainly_normal(struct span text, struct param_rules params) {
    uint32_t rules = params.rules;
    size_t host_offset = text.size > SIMD_WIDTH ? plain_scheme_size(text.data, rules) : 0;
    if (host_offset == 0) {
        return false;
    }
    if ((rules & NORMAL_WWW) && span_starts_with(span_after(text, host_offset), "www.")) {
        return false;
    }
    struct marks marks = {0};
    for (size_t at = host_offset; at + SIMD_WIDTH < text.size; at += SIMD_WIDTH) {
        add_marks(&marks, text.data + at);
    }
    add_marks(&marks, span_end(text) - SIMD_WIDTH);
    if (simd_mask(marks.of_work) || !has_plain_host(text, host_offset) ||
        ((rules & (NORMAL_HOST | NORMAL_ESCAPES | NORMAL_SESSION)) && has_rare_marks(text))) {
        return false;
    }
    const char *path_end = simd_mask(marks.of_query) ? span_find(text, '?') : span_end(text);
    if ((rules & NORMAL_SLASH) && path_end[-1] == '/') {
        return false;
    }
    return path_end == span_end(text) ||
           is_normal_query(span_between(path_end, span_end(text)), params);
}

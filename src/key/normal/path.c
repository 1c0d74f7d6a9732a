#include "key/normal/path.h"

#include "key/normal_rules.h"
#include "key/text.h"

// Other schemes have their own ideas of a path: "s3://b/x/../y" is a name, and "file:///C:" a root.
static bool has_web_path(const struct url *url, uint32_t rules) {
    return (rules & NORMAL_SYNTAX) && (url->is_for_web || !(rules & NORMAL_REVISION_2));
}

static bool may_have_dot_segment(struct span path) {
    const char *end = span_end(path);
    for (const char *at = path.data; (at = span_find(span_between(at, end), '.')) < end; at++) {
        if (at[-1] == '/') {
            return true;
        }
    }
    return false;
}

// Browsers take a backslash for a slash, and other programs do not.
static bool has_clear_segments(struct span path, uint32_t rules) {
    return !(rules & NORMAL_REVISION_2) || !span_has(path, '\\');
}

char *put_root_if_needed(char *out, const struct url *url, struct span path, uint32_t rules) {
    if (path.size == 0 && (has_web_path(url, rules) || url_is_only_path(url))) {
        *out++ = '/';
    }
    return out;
}

char *put_normal_path(char *start, const struct url *url, uint32_t rules) {
    char *end = mempcpy(start, url->path.data, url->path.size);
    if (has_web_path(url, rules) && may_have_dot_segment(url->path) &&
        has_clear_segments(url->path, rules)) {
        end = url_remove_dot_segments(start, end);
    }
    while ((rules & NORMAL_SLASH) && end > start && end[-1] == '/') {
        end--;
    }
    return put_root_if_needed(end, url, span_between(start, end), rules);
}

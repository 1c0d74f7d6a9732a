// The steps, in order: split the URL; respell the escapes in its tail; limit the rules if the tail
// is in doubt; cut out sessions; write each part.
#include "key/normal.h"

#include "key/normal/authority.h"
#include "key/normal/escapes.h"
#include "key/normal/params.h"
#include "key/normal/path.h"
#include "key/normal/query.h"
#include "key/normal/quick.h"
#include "key/text.h"

#include <sys/param.h>

// Revision 1 goes on where browsers see another host than url_split() does.
static bool split(struct span text, uint32_t rules, struct url *url) {
    if (!url_split(text, url) && !((rules & NORMAL_BARE) && url_split_bare(text, url))) {
        return false;
    }
    if (!(rules & NORMAL_REVISION_2) || !url->is_for_web || url_is_only_path(url)) {
        return true;
    }
    return url->host.size > 0 && !span_has(span_between(text.data, url->path.data), '\\');
}

// `work` has room for the tail, which may then lie there.
static void respell_tail(struct url *url, uint32_t rules, char *work) {
    struct span original = url_tail(url);
    struct span tail = original;
    if ((rules & (NORMAL_SYNTAX | NORMAL_ESCAPES)) && span_has(tail, '%')) {
        tail = span_between(work, put_normal_escapes(work, tail, rules, false));
    }
    if ((rules & NORMAL_ESCAPES) && span_has(tail, ';')) {
        tail = span_between(work, put_plain_ampersands(work, tail));
    }
    if (tail.data != original.data) {
        url_split_tail(tail, url);
    }
}

// Whether the tail may be other than it seems: a URL and then more words, or a URL that is still
// escaped for HTML. No piece of such a tail is dropped or moved.
static bool is_in_doubt(const struct url *url, uint32_t rules) {
    struct span tail = url_tail(url);
    struct span before_fragment = span_between(tail.data, url->fragment.data);
    char mark = url->fragment.size > 0 && before_fragment.size > 0 ? url->fragment.data[-1] : 0;
    if (is_character_reference(mark, url->fragment)) {
        return true;
    }
    if (!(rules & NORMAL_ESCAPES)) {
        return span_has(tail, ' ');
    }
    return mark == ' ' || span_starts_with(url->query, "?amp;");
}

static void cut_sessions(struct url *url, char *work) {
    if (span_has(url_tail(url), ';')) {
        char *path_end = put_without_sessions(work, url->path);
        char *query_end = put_without_sessions(path_end, url->query);
        url->path = span_between(work, path_end);
        url->query = span_between(path_end, query_end);
    }
}

static bool keeps_fragment(struct span fragment, uint32_t rules) {
    return !(rules & NORMAL_FRAGMENT) || span_starts_with(fragment, "#/") ||
           span_starts_with(fragment, "#!") ||
           ((rules & NORMAL_REVISION_2) && span_has(fragment, ' '));
}

static char *put_tail(char *out, struct url *url, struct param_rules params,
                      struct normalizer *normalizer) {
    uint32_t rules = params.rules;
    char *work = buffer_reserve(&normalizer->tail, url_tail(url).size + 1);
    respell_tail(url, rules, work);
    if ((rules & NORMAL_REVISION_2) && is_in_doubt(url, rules)) {
        struct span tail = url_tail(url);
        out = put_root_if_needed(out, url, url->path, rules);
        return mempcpy(out, tail.data, tail.size);
    }
    if (rules & NORMAL_SESSION) {
        cut_sessions(url, work);
    }
    out = put_normal_path(out, url, rules);
    out = put_normal_query(out, url->query, params, &normalizer->query_scratch);
    return keeps_fragment(url->fragment, rules)
               ? mempcpy(out, url->fragment.data, url->fragment.size)
               : out;
}

static struct span rewrite(struct normalizer *normalizer, struct span text,
                           struct param_rules params) {
    struct url url;
    if (!split(text, params.rules, &url)) {
        return text;
    }
    char *start = buffer_reserve(&normalizer->form, normal_size_limit(normalizer, text.size));
    char *tail = put_normal_authority(start, &url, params.rules);
    char *end = put_tail(tail, &url, params, normalizer);
    if (params.rules & NORMAL_ESCAPES) {
        end = put_plain_spaces(tail, span_between(tail, end));
    }
    struct span form = span_between(start, end);
    bool has_gained_host = url_is_only_path(&url) && span_starts_with(form, "//");
    return has_gained_host ? text : form;
}

struct span normalize(struct normalizer *normalizer, struct span text) {
    struct param_rules params = {normalizer->rules, NULL};
    if (normalizer->ignored_params && normalizer->ignored_params[0]) {
        params = (struct param_rules){params.rules | NORMAL_REVISION_2, normalizer->ignored_params};
    }
    return is_plainly_normal(text, params) ? text : rewrite(normalizer, text, params);
}

size_t normal_size_limit(const struct normalizer *normalizer, size_t text_size) {
    return text_size + (normalizer->rules & NORMAL_SYNTAX ? strlen("/") : 0); // of an empty path
}

size_t normalizer_memory(size_t text_size) {
    size_t copies = 2; // the form and the tail
    return (copies + QUERY_SCRATCH_PER_BYTE) * MIN(text_size, URL_MAX_SIZE);
}

void normalizer_free(struct normalizer *normalizer) {
    buffer_free(&normalizer->form);
    buffer_free(&normalizer->tail);
    buffer_free(&normalizer->query_scratch);
}

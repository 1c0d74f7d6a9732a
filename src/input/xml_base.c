#include "input/xml_base.h"

#include "key/text.h"
#include "key/url.h"

struct outer_base {
    size_t depth;
    size_t start;
};

void xml_bases_free(struct xml_bases *bases) {
    buffer_free(&bases->texts);
    buffer_free(&bases->outer);
}

void xml_bases_push(struct xml_bases *bases, size_t depth, struct span value) {
    struct buffer base = {0};
    xml_bases_resolve(bases, trim(value), &base);
    buffer_append(&bases->outer, &(struct outer_base){bases->depth, bases->start},
                  sizeof(struct outer_base));
    bases->depth = depth;
    bases->start = bases->texts.size;
    buffer_append(&bases->texts, base.data, base.size);
    buffer_free(&base);
}

void xml_bases_pop(struct xml_bases *bases) {
    bases->outer.size -= sizeof(struct outer_base);
    const struct outer_base *outer = (struct outer_base *)(bases->outer.data + bases->outer.size);
    bases->texts.size = bases->start;
    bases->depth = outer->depth;
    bases->start = outer->start;
}

static void append(struct buffer *into, struct span text) {
    buffer_append(into, text.data, text.size);
}

// RFC 3986, section 5.2, for a link that has neither a scheme nor a host.
static void append_on_host(const struct url *base, const struct url *link, struct buffer *into) {
    append(into, span_between(base->scheme.data, base->path.data));
    if (link->path.size == 0) {
        append(into, base->path);
        append(into, link->query.size > 0 ? link->query : base->query);
    } else {
        size_t start = into->size;
        if (link->path.data[0] != '/') {
            const char *slash = memrchr(base->path.data, '/', base->path.size);
            append(into, slash ? span_between(base->path.data, slash + 1) : span_of("/"));
        }
        append(into, link->path);
        into->size = (size_t)(url_remove_dot_segments(into->data + start, into->data + into->size) -
                              into->data);
        append(into, link->query);
    }
    append(into, link->fragment);
}

void xml_bases_resolve(const struct xml_bases *bases, struct span link, struct buffer *into) {
    struct url base;
    struct url parts;
    url_split_tail(link, &parts);
    bool has_scheme = span_has(span_between(link.data, span_find(parts.path, '/')), ':');
    if (has_scheme || bases->texts.size == bases->start ||
        !url_split(span_after(buffer_span(&bases->texts), bases->start), &base)) {
        append(into, link);
    } else if (span_starts_with(link, "//")) {
        append(into, (struct span){base.scheme.data, base.scheme.size + strlen(":")});
        append(into, link);
    } else {
        append_on_host(&base, &parts, into);
    }
}

// The parts of a URL. What counts as one is part of the stored format:
//
//     SCHEME "://" [USER "@"] HOST [":" DIGITS] [PATH] ["?" QUERY] ["#" FRAGMENT]
//
// It has at most URL_MAX_SIZE bytes, none of them below 0x20, and no space before the path. Any
// other byte may stand anywhere after the scheme, since real URLs break RFC 3986 all the time.
#pragma once

#include "base/span.h"

#define URL_MAX_SIZE MIB // bounds the memory for sorting a query

// Each part includes the character that marks it, so an absent part is empty.
struct url {
    struct span scheme;
    struct span slashes;  // "://"; in a bare URL "//" or nothing
    struct span user;     // through the last "@"
    struct span host;     // in brackets, or up to the first ":"
    struct span port;     // from ":"
    struct span path;     // from "/"
    struct span query;    // from "?"
    struct span fragment; // from "#"
    bool is_for_web;      // it is bare, or its scheme has a default port here
};

// The size of the scheme if the text starts with SCHEME "://", or else 0.
size_t url_scheme_size(struct span text);

// False if the text is not a URL. The parts lie in the text.
bool url_split(struct span text, struct url *url);

// The same for one without a scheme: "//a.example/x", "/x", or "a.example/x". In the last, the
// host must look like a domain's name, and there is no user.
bool url_split_bare(struct span text, struct url *url);

// Sets user, host and port, from a text that is those three. False if it cannot be.
bool url_split_authority(struct span authority, struct url *url);

// Sets path, query and fragment, from a text that is those three.
void url_split_tail(struct span tail, struct url *url);

// RFC 3986, section 5.2.4, in place, for a path that is empty or starts with "/". Returns its end.
char *url_remove_dot_segments(char *start, const char *end);

// For http, https, ws, wss and ftp, in any case; otherwise NULL.
const char *url_default_port(struct span scheme);

static inline struct span url_tail(const struct url *url) {
    return (struct span){url->path.data, url->path.size + url->query.size + url->fragment.size};
}

static inline bool url_is_only_path(const struct url *url) {
    return url->slashes.size == 0 && url->host.size == 0;
}

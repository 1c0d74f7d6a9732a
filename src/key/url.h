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
    struct span scheme;   // without "://"
    struct span user;     // through the last "@"
    struct span host;     // in brackets, or up to the first ":"
    struct span port;     // from ":"
    struct span path;     // from "/"
    struct span query;    // from "?"
    struct span fragment; // from "#"
};

// The size of the scheme if the text starts with SCHEME "://", or else 0.
size_t url_scheme_size(struct span text);

bool url_split(struct span text, struct url *url);

// What a URL's site is: its host, in lower case, without user, port or final dot, and in one
// spelling whether it came in Unicode or in Punycode.
//
// Filters store sites under the rule "site", and fleets are shared out by their hash. So neither
// the spelling nor the hash ever changes.
#pragma once

#include "base/span.h"

#define SITE_MAX_SIZE 1024 // no name that DNS can hold is longer, even in UTF-8

struct site_room {
    char bytes[SITE_MAX_SIZE];
};

// Empty if the text has no site. It may lack a scheme, as in "a.example/x", and words may follow
// it. The site lies in the text or in the room, and is no longer than the text.
struct span site_of(struct span url, struct site_room *room);

// The same for a name in a list: a host and nothing else, which needs no dot. It may start
// with "*." or ".".
struct span site_named(struct span name, struct site_room *room);

// Good enough to stand for the site. It is 0 for none.
uint64_t site_hash(struct span site);

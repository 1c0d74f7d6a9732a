// The path: dot segments, an empty path, and the rule "slash".
#pragma once

#include "key/url.h"

#include <stdint.h>

// Writes "/" if `path`, what is left of the URL's, is empty and the rules want one.
char *put_root_if_needed(char *out, const struct url *url, struct span path, uint32_t rules);

// Writes no more than the path takes, or else that "/", and returns the end of what it wrote.
char *put_normal_path(char *start, const struct url *url, uint32_t rules);

// What comes before the path: scheme, user, host and port.
#pragma once

#include "key/url.h"

#include <stdint.h>

// Writes no more than those parts take, and returns the end of what it wrote.
char *put_normal_authority(char *out, const struct url *url, uint32_t rules);

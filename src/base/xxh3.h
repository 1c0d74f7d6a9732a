// xxHash, inlined: a call into the shared library would cost as much as hashing a URL.
#pragma once

#ifndef __clang_analyzer__ // which would classify the library's code as ours
#define XXH_INLINE_ALL
#endif
#include <xxhash.h>

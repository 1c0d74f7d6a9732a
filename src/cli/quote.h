// Users' text, made safe for where it goes. Both leave a NUL after what they append.
#pragma once

#include "base/buffer.h"

// Control characters and bytes that are not UTF-8 become octal escapes.
void quote_for_terminal(struct buffer *into, const char *text);

// A JSON string with its quotes. Bytes that are not UTF-8 become U+FFFD.
void quote_for_json(struct buffer *into, const char *text);

// Users' text, made safe for where it goes. All leave a NUL after what they append.
#pragma once

#include "base/buffer.h"

// Control characters and bytes that are not UTF-8 become octal escapes.
void quote_for_terminal(struct buffer *into, const char *text);

// A JSON string with its quotes. Bytes that are not UTF-8 become U+FFFD.
void quote_for_json(struct buffer *into, const char *text);

// One word for a shell, in quotes if it needs them.
void quote_for_shell(struct buffer *into, const char *text);

// Whatever looks like the credentials of a Redis address becomes "***".
void quote_without_passwords(struct buffer *into, const char *text);

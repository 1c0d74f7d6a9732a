// The rule "host". Its few tables are written out here, as a library's change with Unicode.
#pragma once

// Rewrites in place a host whose ASCII is in lower case. Returns the new end, which is no later.
char *respell_host(char *start, const char *end);

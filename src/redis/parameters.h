// The query of a Redis address. It takes redis-py's parameters, so that one address serves a
// crawler and bfdedup alike.
#pragma once

#include "redis/address.h"

// Applies NAME=VALUE pairs joined by '&'. The text is overwritten.
bool parameters_apply(char *query, struct redis_address *address, struct error *error);

// Also for the database in an address's path.
bool parameter_set_database(const char *text, struct redis_address *address, struct error *error);

// Replaces an allocated text by the percent-decoded one, or by NULL if that is empty.
void parameter_set_text(char **field, const char *encoded);

// What a server's error reply means for the caller.
#pragma once

#include "redis/address.h"
#include "redis/pipeline.h"

// Whether the reply is an error that passes by itself, such as LOADING.
bool refusal_is_passing(const redisReply *reply);

// Fills in a transient error that quotes an error reply. Returns false.
bool refusal_not_ready(const redisReply *reply, const char *server, struct error *error);

// Fills in the error for an error reply, or for any reply of the wrong shape. Returns false.
bool refusal_explain(const redisReply *reply, const char *server, struct error *error);

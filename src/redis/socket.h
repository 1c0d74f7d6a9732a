// Opens a TCP or Unix connection.
#pragma once

#include "base/file.h"
#include "redis/address.h"

// A connected, non-blocking socket, or -1 with a transient error.
int socket_connect(const struct endpoint *endpoint, const struct wait_policy *wait_policy,
                   struct error *error);

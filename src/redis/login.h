// Makes a new link ready for work. Each step waits for its reply: commands sent behind a failed
// SELECT would run in database 0.
#pragma once

#include "redis/link.h"

// Does nothing if the credentials are empty.
bool login_authenticate(struct link *link, const struct credentials *credentials,
                        struct error *error);

bool login_select(struct link *link, unsigned database, struct error *error);

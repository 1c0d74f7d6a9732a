// The commands. Each may set the session's status, if it does not fail.
#pragma once

#include "cli/session.h"

// stream.c: filter, contains, insert and forget.
bool command_stream(struct session *session, struct error *error);

// info.c
bool command_info(struct session *session, struct error *error);

// manage.c
bool command_create(struct session *session, struct error *error);
bool command_list(struct session *session, struct error *error);
bool command_drop(struct session *session, struct error *error);
bool command_export(struct session *session, struct error *error);
bool command_import(struct session *session, struct error *error);

// Warns of server settings under which a filter can vanish, where the server tells them.
bool warn_of_settings(struct session *session, struct error *error);

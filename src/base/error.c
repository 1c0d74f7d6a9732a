#include "base/error.h"

#include <errno.h>
#include <stdarg.h>
#include <stdio.h>
#include <string.h>

bool fail_as(struct error *error, enum error_kind kind, const char *format, ...) {
    va_list args;
    va_start(args, format);
    vsnprintf(error->message, sizeof error->message, format, args);
    va_end(args);
    error->kind = kind;
    return false;
}

bool fail_errno(struct error *error, const char *format, ...) {
    int code = errno;
    va_list args;
    va_start(args, format);
    vsnprintf(error->message, sizeof error->message, format, args);
    va_end(args);
    error->kind = code == ENOSPC || code == EDQUOT || code == EFBIG ? ERROR_NO_ROOM : ERROR_FATAL;
    return error_append(error, ": %s", strerror(code));
}

bool error_append(struct error *error, const char *format, ...) {
    va_list args;
    va_start(args, format);
    size_t size = strlen(error->message);
    vsnprintf(error->message + size, sizeof error->message - size, format, args);
    va_end(args);
    return false;
}

#include "base/units.h"

#include "base/clock.h"
#include "base/span.h"

#include <bsd/libutil.h>
#include <ctype.h>
#include <inttypes.h>
#include <math.h>
#include <stdio.h>

#define LARGEST 1e18 // fits an int64_t

static const struct {
    const char *suffix;
    int64_t length;
} time_units[] = {
    {"d", 86400 * SECOND}, {"h", 3600 * SECOND}, {"m", 60 * SECOND},
    {"s", SECOND},         {"ms", MILLISECOND},  {"w", 7 * (86400 * SECOND)},
};

// strtod() alone would also take signs, blanks, hexadecimal, "inf" and "nan".
static bool take_number(const char **text, double *number) {
    char *end;
    *number = strtod(*text, &end);
    size_t size = (size_t)(end - *text);
    bool ok = size > 0 && (isdigit((unsigned char)**text) || **text == '.') &&
              strspn(*text, "0123456789.eE+-") >= size;
    *text = end;
    return ok;
}

bool count_parse(const char *text, uint64_t *count) {
    static const char suffixes[] = "kmgbt";
    static const double factors[] = {1e3, 1e6, 1e9, 1e9, 1e12};
    double number;
    if (!take_number(&text, &number)) {
        return false;
    }
    if (*text) {
        const char *suffix = strchr(suffixes, tolower((unsigned char)*text));
        if (!suffix || text[1]) {
            return false;
        }
        number *= factors[suffix - suffixes];
    }
    if (number > LARGEST || fabs(number - round(number)) > 1e-3) {
        return false;
    }
    *count = (uint64_t)llround(number);
    return true;
}

static int64_t take_time_unit(const char **text) {
    struct span suffix = {*text, strcspn(*text, "0123456789.")};
    *text += suffix.size;
    for (size_t i = 0; i < COUNT_OF(time_units); i++) {
        if (span_equal(suffix, span_of(time_units[i].suffix))) {
            return time_units[i].length;
        }
    }
    return 0;
}

bool duration_parse(const char *text, int64_t *duration) {
    double total = 0;
    bool is_first = true;
    do {
        double number;
        if (!take_number(&text, &number)) {
            return false;
        }
        int64_t unit = is_first && !*text ? SECOND : take_time_unit(&text);
        total += number * (double)unit;
        if (unit == 0 || total > LARGEST) {
            return false;
        }
        is_first = false;
    } while (*text);
    *duration = llround(total);
    return true;
}

struct quantity duration_text(int64_t duration) {
    struct quantity quantity;
    snprintf(quantity.text, sizeof quantity.text, "%gs", (double)duration / SECOND);
    for (size_t i = 0; duration > 0 && i < COUNT_OF(time_units); i++) {
        if (duration % time_units[i].length == 0) {
            snprintf(quantity.text, sizeof quantity.text, "%" PRId64 "%s",
                     duration / time_units[i].length, time_units[i].suffix);
            break;
        }
    }
    return quantity;
}

struct quantity size_text(uint64_t bytes) {
    struct quantity quantity;
    humanize_number(quantity.text, sizeof "1000 MB", (int64_t)bytes, "B", HN_AUTOSCALE,
                    HN_DECIMAL | HN_DIVISOR_1000);
    return quantity;
}

#include "key/json_shape.h"

#include "key/json_scan.h"
#include "key/json_string.h"
#include "key/text.h"

#include <sys/param.h>

// The end of the valid scalar at `at`, or NULL. Strings and whole numbers are the usual ones.
static inline const char *skip_scalar(const char *at, const char *end) {
    if (at < end && *at == '"') {
        struct json_string string;
        return json_string_scan(at + 1, end, &string) ? span_end(string.body) + 1 : NULL;
    }
    const char *stop = at;
    while (stop < end && is_digit(*stop)) {
        stop++;
    }
    if (stop > at && stop < end && (*stop == ',' || *stop == '}') &&
        (*at != '0' || stop == at + 1)) {
        return stop;
    }
    if (at == end || *at == '{' || *at == '[' || is_json_blank(*at)) {
        return NULL;
    }
    struct json_scan scan = json_scan_value(span_between(at, end));
    return scan.outcome == JSON_VALID ? at + scan.size : NULL;
}

static bool is_name(const char *stop, const char *end) {
    while (stop < end && is_json_blank(*stop)) {
        stop++;
    }
    return stop < end && *stop == ':';
}

void json_shape_learn(struct json_shape *shape, struct span record, struct span wanted) {
    shape->scalar_count = 0;
    if (record.size > JSON_SHAPE_MAX_SIZE) {
        return;
    }
    const char *end = span_end(record);
    size_t count = 0;
    for (const char *at = record.data; at < end;) {
        const char *stop = skip_scalar(at, end);
        if (stop && !is_name(stop, end)) {
            if (count == JSON_SHAPE_MAX_SCALARS) {
                return;
            }
            shape->wanted_index = at == wanted.data ? count : shape->wanted_index;
            shape->scalars[count].start = (uint16_t)(at - record.data);
            shape->scalars[count++].end = (uint16_t)(stop - record.data);
        }
        at = stop ? stop : at + 1;
    }
    memcpy(shape->sample, record.data, record.size);
    shape->size = record.size;
    shape->scalar_count = count;
}

static inline size_t common_prefix_size(const char *a, const char *b, size_t limit) {
    size_t size = 0;
    for (; size + SIMD_WIDTH <= limit; size += SIMD_WIDTH) {
        uint32_t differences = simd_mask(simd_load(a + size) != simd_load(b + size));
        if (differences) {
            return size + (size_t)__builtin_ctz(differences);
        }
    }
    while (size < limit && a[size] == b[size]) {
        size++;
    }
    return size;
}

bool json_shape_match(const struct json_shape *shape, struct span record, struct span *wanted) {
    const char *end = span_end(record);
    const char *at = record.data;
    size_t offset = 0; // what `at` is in the sample
    for (size_t i = 0; shape->scalar_count > 0; i++) {
        size_t same = common_prefix_size(at, shape->sample + offset,
                                         MIN((size_t)(end - at), shape->size - offset));
        // The byte after a scalar must be the same too, or a number might go on.
        for (; i < shape->scalar_count && shape->scalars[i].end < offset + same; i++) {
            if (i == shape->wanted_index) {
                *wanted = span_between(at + (shape->scalars[i].start - offset),
                                       at + (shape->scalars[i].end - offset));
            }
        }
        if (i == shape->scalar_count) {
            return offset + same == shape->size && at + same == end;
        }
        if (offset + same < shape->scalars[i].start) {
            break;
        }
        const char *start = at + (shape->scalars[i].start - offset);
        if (!(at = skip_scalar(start, end))) {
            break;
        }
        if (i == shape->wanted_index) {
            *wanted = span_between(start, at);
        }
        offset = shape->scalars[i].end;
    }
    return false;
}

#include "key/json_shape.h"

#include "key/json_scan.h"
#include "key/json_string.h"
#include "key/text.h"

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
    const char *end = span_end(record);
    size_t count = 0;
    size_t frame_size = 0;
    shape->scalar_count = shape->gap_sizes[0] = 0;
    for (const char *at = record.data; at < end;) {
        const char *stop = skip_scalar(at, end);
        size_t size = stop ? (size_t)(stop - at) : 1;
        if (count == JSON_SHAPE_MAX_SCALARS) {
            return;
        }
        if (stop && !is_name(stop, end)) {
            shape->wanted_index = at == wanted.data ? count : shape->wanted_index;
            shape->gap_sizes[++count] = 0;
        } else if (frame_size + size <= JSON_SHAPE_MAX_FRAME) {
            memcpy(shape->frame + SIMD_WIDTH + frame_size, at, size);
            frame_size += size;
            shape->gap_sizes[count] += (uint16_t)size;
        } else {
            return;
        }
        at += size;
    }
    shape->scalar_count = count;
}

// The record is at least a vector long, so near its end the last vector is loaded instead.
static inline bool starts_with_gap(const char *at, const char *end, const char *gap, size_t size) {
    size_t rest = (size_t)(end - at);
    if (size > rest) {
        return false;
    }
    if (size > SIMD_WIDTH) {
        return memcmp(at, gap, size) == 0;
    }
    size_t back = rest < SIMD_WIDTH ? SIMD_WIDTH - rest : 0;
    uint32_t same = simd_mask(simd_load(at - back) == simd_load(gap - back)) >> back;
    return (size_t)__builtin_ctz(~same) >= size;
}

bool json_shape_match(const struct json_shape *shape, struct span record, struct span *wanted) {
    if (shape->scalar_count == 0 || record.size < SIMD_WIDTH) {
        return false;
    }
    const char *at = record.data;
    const char *end = span_end(record);
    const char *gap = shape->frame + SIMD_WIDTH;
    for (size_t i = 0; starts_with_gap(at, end, gap, shape->gap_sizes[i]); i++) {
        const char *start = at + shape->gap_sizes[i];
        gap += shape->gap_sizes[i];
        if (i == shape->scalar_count) {
            return start == end;
        }
        if (!(at = skip_scalar(start, end))) {
            break;
        }
        if (i == shape->wanted_index) {
            *wanted = span_between(start, at);
        }
    }
    return false;
}

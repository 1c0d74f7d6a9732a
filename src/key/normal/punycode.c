// A label is coded as its ASCII, a "-", and then one number for each other character, lowest
// first. The number counts the steps, through all places and code points, since the one before.
#include "key/normal/punycode.h"

#include "key/text.h"

#define BASE 36
#define FIRST_POINT 0x80
#define LAST_POINT 0x10ffff
#define FIRST_BIAS 72
#define MAX_STEPS ((uint64_t)(LAST_POINT + 1) * (MAX_LABEL_POINTS + 1))

static const char DIGITS[BASE + 1] = "abcdefghijklmnopqrstuvwxyz0123456789";

// A digit below this is the last of its number. Places count from 1.
static uint64_t threshold(uint64_t place, uint64_t bias) {
    uint64_t level = place * BASE;
    return level <= bias ? 1 : level >= bias + 26 ? 26 : level - bias;
}

static uint64_t next_bias(uint64_t steps, size_t point_count, bool is_first) {
    steps /= is_first ? 700 : 2;
    steps += steps / point_count;
    uint64_t bias = 0;
    for (; steps > 455; bias += BASE) {
        steps /= BASE - 1;
    }
    return bias + BASE * steps / (steps + 38);
}

static char *put_number(char *out, uint64_t number, uint64_t bias) {
    for (uint64_t place = 1, least; number >= (least = threshold(place, bias)); place++) {
        *out++ = DIGITS[least + (number - least) % (BASE - least)];
        number = (number - least) / (BASE - least);
    }
    *out++ = DIGITS[number];
    return out;
}

static bool take_number(struct span *text, uint64_t bias, uint64_t *number) {
    *number = 0;
    for (uint64_t place = 1, weight = 1; text->size > 0 && *number <= MAX_STEPS; place++) {
        const char *found = strchr(DIGITS, text->data[0]);
        if (!found || !*found) {
            return false;
        }
        uint64_t digit = (uint64_t)(found - DIGITS);
        *text = span_after(*text, 1);
        *number += digit * weight;
        if (digit < threshold(place, bias)) {
            return true;
        }
        weight *= BASE - threshold(place, bias);
    }
    return false;
}

static uint32_t least_point_from(const struct label *label, uint32_t bound) {
    uint32_t least = LAST_POINT;
    for (size_t i = 0; i < label->count; i++) {
        least = label->points[i] >= bound && label->points[i] < least ? label->points[i] : least;
    }
    return least;
}

char *punycode_encode(const struct label *label, char *out) {
    size_t ascii_count = 0;
    for (size_t i = 0; i < label->count; i++) {
        if (label->points[i] < FIRST_POINT) {
            out[ascii_count++] = (char)label->points[i];
        }
    }
    out = ascii_count > 0 ? stpcpy(out + ascii_count, "-") : out;

    uint64_t steps = 0;
    uint64_t bias = FIRST_BIAS;
    size_t done = ascii_count;
    for (uint32_t point = FIRST_POINT; done < label->count; point++, steps++) {
        uint32_t next = least_point_from(label, point);
        steps += (uint64_t)(next - point) * (done + 1);
        point = next;
        for (size_t i = 0; i < label->count; i++) {
            steps += label->points[i] < point;
            if (label->points[i] == point) {
                out = put_number(out, steps, bias);
                bias = next_bias(steps, done + 1, done == ascii_count);
                steps = 0;
                done++;
            }
        }
    }
    return out;
}

bool punycode_decode(struct span text, struct label *label) {
    if (text.size > MAX_LABEL_POINTS) {
        return false;
    }
    const char *dash = memrchr(text.data, '-', text.size);
    size_t ascii_count = dash ? (size_t)(dash - text.data) : 0;
    for (label->count = 0; label->count < ascii_count; label->count++) {
        label->points[label->count] = (unsigned char)text.data[label->count];
    }
    text = span_after(text, dash ? ascii_count + 1 : 0);

    uint64_t point = FIRST_POINT;
    for (uint64_t at = 0, bias = FIRST_BIAS, steps; text.size > 0; at++, label->count++) {
        if (!take_number(&text, bias, &steps)) {
            return false;
        }
        bias = next_bias(steps, label->count + 1, label->count == ascii_count);
        point += (at + steps) / (label->count + 1);
        at = (at + steps) % (label->count + 1);
        if (point > LAST_POINT || (point >= 0xd800 && point <= 0xdfff)) {
            return false;
        }
        memmove(&label->points[at + 1], &label->points[at], (label->count - at) * sizeof(uint32_t));
        label->points[at] = (uint32_t)point;
    }
    return true;
}

#include "input/decode.h"

#include "base/memory.h"
#include "key/text.h"

#include <stdlib.h>

#define ENCODED_CAPACITY (64 * KIB)
#define DECODED_CAPACITY (ENCODED_CAPACITY / 2 * 3)

// How many characters show UTF-16 that has no BOM, unless the first line is shorter.
#define TELLING_CHARACTERS 6

#define LAST_CODE_POINT 0x10ffffU
#define REPLACEMENT_CHARACTER 0xfffdU

struct encoding {
    struct span bom;
    size_t unit_size;
    bool big_endian;
};

// The first that fits wins; one without a BOM is known by its zero bytes.
static const struct encoding ENCODINGS[] = {
    {{"\xff\xfe\0\0", 4}, 4, false}, {{"\0\0\xfe\xff", 4}, 4, true}, {{"\xff\xfe", 2}, 2, false},
    {{"\xfe\xff", 2}, 2, true},      {{NULL, 0}, 2, false},          {{NULL, 0}, 2, true},
};

static const struct encoding BYTES = {.unit_size = 1};

struct decode {
    struct unpack *unpack;
    bool exact;
    const struct encoding *encoding; // NULL until it is known
    enum flow unpack_flow;
    struct queue encoded;
    struct queue decoded;
};

struct decode *decode_new(struct unpack *unpack, bool exact) {
    struct decode *decode = allocate(1, sizeof *decode);
    *decode = (struct decode){
        .unpack = unpack,
        .exact = exact,
        .encoded = {.data = reallocate(NULL, ENCODED_CAPACITY, 1), .capacity = ENCODED_CAPACITY},
        .decoded = {.data = reallocate(NULL, DECODED_CAPACITY, 1), .capacity = DECODED_CAPACITY},
    };
    return decode;
}

void decode_free(struct decode *decode) {
    free(decode->encoded.data);
    free(decode->decoded.data);
    free(decode);
}

void decode_restart(struct decode *decode) {
    decode->encoding = decode->exact ? &BYTES : NULL;
    decode->unpack_flow = FLOW_MORE;
    decode->encoded.start = decode->encoded.end = 0;
    decode->decoded.start = decode->decoded.end = 0;
}

// Ordinary text has no zero byte, so its second byte settles the matter.
static enum sniff sniff_unmarked_utf16(struct span bytes, bool big_endian) {
    for (size_t i = 0; i < bytes.size; i++) {
        bool is_high_byte = i % 2 != big_endian;
        if ((bytes.data[i] == 0) != is_high_byte) {
            return SNIFF_NO;
        }
        size_t characters = (i + 1) / 2;
        if (i % 2 == 1 && characters >= 2) {
            char last = bytes.data[big_endian ? i : i - 1];
            if (last == '\n' || last == '\r' || characters == TELLING_CHARACTERS) {
                return SNIFF_YES;
            }
        }
    }
    return SNIFF_UNSURE;
}

// NULL if it takes more bytes to tell.
static const struct encoding *sniff_encoding(struct span bytes, bool is_whole_file) {
    for (size_t i = 0; i < COUNT_OF(ENCODINGS); i++) {
        const struct encoding *encoding = &ENCODINGS[i];
        enum sniff answer = encoding->bom.data ? sniff_prefix(bytes, encoding->bom)
                                               : sniff_unmarked_utf16(bytes, encoding->big_endian);
        if (answer == SNIFF_YES) {
            return encoding;
        }
        if (answer == SNIFF_UNSURE && !is_whole_file) {
            return NULL;
        }
    }
    return &BYTES;
}

static uint32_t unit_at(const char *bytes, const struct encoding *encoding) {
    uint32_t unit = 0;
    for (size_t i = 0; i < encoding->unit_size; i++) {
        size_t index = encoding->big_endian ? i : encoding->unit_size - 1 - i;
        unit = unit << 8 | (unsigned char)bytes[index];
    }
    return unit;
}

// The size of the first character, or 0 if it is not all there.
static size_t read_character(struct span bytes, const struct encoding *encoding, uint32_t *code) {
    size_t size = encoding->unit_size;
    if (bytes.size < size) {
        return 0;
    }
    *code = unit_at(bytes.data, encoding);
    if (*code > LAST_CODE_POINT) {
        *code = REPLACEMENT_CHARACTER;
    } else if (is_high_surrogate(*code)) {
        if (bytes.size < 2 * size) {
            return 0;
        }
        uint32_t next = unit_at(bytes.data + size, encoding);
        if (is_low_surrogate(next)) {
            *code = join_surrogates(*code, next);
            return 2 * size;
        }
    }
    return size;
}

static void transcode(struct decode *decode) {
    struct span rest = queue_span(&decode->encoded);
    char *out = decode->decoded.data;
    uint32_t code = 0;
    for (size_t size; (size = read_character(rest, decode->encoding, &code)) > 0;) {
        out = put_utf8(out, code);
        rest = span_after(rest, size);
    }
    decode->encoded.start = decode->encoded.end - rest.size;
    decode->decoded.start = 0;
    decode->decoded.end = (size_t)(out - decode->decoded.data);
}

// False if nothing is ready.
static bool pass_on(struct decode *decode, struct queue *out) {
    if (!decode->encoding) {
        decode->encoding =
            sniff_encoding(queue_span(&decode->encoded), flow_is_over(decode->unpack_flow));
    }
    if (!decode->encoding) {
        return false;
    }
    struct queue *ready = decode->encoding == &BYTES ? &decode->encoded : &decode->decoded;
    if (ready == &decode->decoded && queue_span(ready).size == 0) {
        transcode(decode);
    }
    bool any = queue_span(ready).size > 0;
    queue_move(out, ready);
    return any;
}

enum flow decode_read(struct decode *decode, struct queue *out, struct error *error) {
    if (pass_on(decode, out)) {
        return FLOW_MORE;
    }
    if (decode->unpack_flow == FLOW_END && queue_span(&decode->encoded).size > 0) {
        fail(error, "the UTF-%zu text is cut off inside a character",
             decode->encoding->unit_size * 8);
        return FLOW_FAILED;
    }
    if (flow_is_over(decode->unpack_flow)) {
        return decode->unpack_flow;
    }
    queue_compact(&decode->encoded);
    struct queue *target = decode->encoding == &BYTES ? out : &decode->encoded;
    decode->unpack_flow = unpack_read(decode->unpack, target, error);
    return decode->unpack_flow == FLOW_WAIT ? FLOW_WAIT : FLOW_MORE;
}

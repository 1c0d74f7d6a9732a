#include "input/decode.h"

#include "base/memory.h"
#include "key/text.h"

#include <errno.h>
#include <iconv.h>
#include <stdlib.h>

#define ENCODED_CAPACITY (64 * KIB)
#define DECODED_CAPACITY (ENCODED_CAPACITY / 2 * 3)

// How many characters show UTF-16 that has no BOM, unless the first line is shorter.
#define TELLING_CHARACTERS 6

#define LAST_CODE_POINT 0x10ffffU
#define REPLACEMENT_CHARACTER 0xfffdU

struct encoding {
    const char *name;
    struct span bom;
    size_t unit_size;
    bool big_endian;
};

// The first that fits wins; one without a BOM is known by its zero bytes.
static const struct encoding ENCODINGS[] = {
    {"UTF-32LE", {"\xff\xfe\0\0", 4}, 4, false}, {"UTF-32BE", {"\0\0\xfe\xff", 4}, 4, true},
    {"UTF-16LE", {"\xff\xfe", 2}, 2, false},     {"UTF-16BE", {"\xfe\xff", 2}, 2, true},
    {"UTF-16LE", {NULL, 0}, 2, false},           {"UTF-16BE", {NULL, 0}, 2, true},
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
        .encoded = queue_new(ENCODED_CAPACITY),
        .decoded = queue_new(DECODED_CAPACITY),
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

// A lone surrogate is kept as its number, so that lines that differ stay different.
static char *put_invalid_unit(char *out, const char *bytes, const struct encoding *encoding) {
    uint32_t unit = 0;
    for (size_t i = 0; i < encoding->unit_size; i++) {
        unit = unit << 8 |
               (unsigned char)bytes[encoding->big_endian ? i : encoding->unit_size - 1 - i];
    }
    return put_utf8(out, unit > LAST_CODE_POINT ? REPLACEMENT_CHARACTER : unit);
}

// Leaves a character that is not all there. The encodings have no state to carry to the next call.
static bool transcode(struct decode *decode, struct error *error) {
    const struct encoding *encoding = decode->encoding;
    iconv_t converter = iconv_open("UTF-8", encoding->name);
    if ((intptr_t)converter == -1) {
        return fail_errno(error, "cannot decode %s", encoding->name);
    }
    char *in = decode->encoded.data + decode->encoded.start;
    size_t in_size = queue_span(&decode->encoded).size;
    char *out = decode->decoded.data;
    size_t room = DECODED_CAPACITY; // enough for all of it
    while (iconv(converter, &in, &in_size, &out, &room) == (size_t)-1 && errno == EILSEQ) {
        out = put_invalid_unit(out, in, encoding);
        in += encoding->unit_size;
        in_size -= encoding->unit_size;
    }
    iconv_close(converter);
    decode->encoded.start = decode->encoded.end - in_size;
    decode->decoded.start = 0;
    decode->decoded.end = (size_t)(out - decode->decoded.data);
    return true;
}

bool decode_is_transcoding(const struct decode *decode) {
    return decode->encoding && decode->encoding != &BYTES;
}

enum flow decode_read(struct decode *decode, struct queue *out, struct error *error) {
    if (!decode->encoding) {
        decode->encoding =
            sniff_encoding(queue_span(&decode->encoded), flow_is_over(decode->unpack_flow));
    }
    if (decode_is_transcoding(decode) && queue_span(&decode->decoded).size == 0 &&
        !transcode(decode, error)) {
        return FLOW_FAILED;
    }
    if (queue_move(out, decode->encoding == &BYTES ? &decode->encoded : &decode->decoded) > 0) {
        return FLOW_MORE;
    }
    if (decode->unpack_flow == FLOW_END && decode->encoding &&
        queue_span(&decode->encoded).size > 0) {
        fail(error, "the %.6s text is cut off inside a character", decode->encoding->name);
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

#include "input/unpack.h"

#include "base/memory.h"

#include <stdlib.h>
#include <zlib.h>
#include <zstd.h>

#define PACKED_CAPACITY (128 * KIB)

#define ZSTD_LARGEST_HEADER 18
#define ZSTD_LARGEST_WINDOW (128 * MIB)
#define ZSTD_OVERHEAD (MIB / 2) // the context, and blocks on their way in and out

enum state {
    STATE_START,
    STATE_PLAIN,
    STATE_GZIP,
    STATE_ZSTD_HEADER,
    STATE_ZSTD,
    STATE_BETWEEN, // a member or frame has ended
};

struct unpack {
    struct source *source;
    struct input_memory *memory;
    bool raw;
    enum state state;
    enum flow source_flow;
    struct queue packed;
    z_stream *gzip;
    ZSTD_DCtx *zstd;
    bool zstd_may_hold_text; // its last step filled the output
};

// No magic number holds a line end, so waiting for the rest of one never holds back a line.
static const struct format {
    struct span magic;
    enum state state;
    const char *refusal;
} FORMATS[] = {
    {{"\x1f\x8b\x08", 3}, STATE_GZIP, NULL},
    {{"\x28\xb5\x2f\xfd", 4}, STATE_ZSTD_HEADER, NULL},
    {{"\3757zXZ\0", 6}, STATE_PLAIN, "xz is not supported; pipe the file through xzcat"},
    {{"PK\3\4", 4}, STATE_PLAIN, "zip and xlsx are not supported; unzip it, or save it as CSV"},
};

struct unpack *unpack_new(struct source *source, struct input_memory *memory, bool raw) {
    struct unpack *unpack = allocate(1, sizeof *unpack);
    *unpack = (struct unpack){.source = source, .memory = memory, .raw = raw};
    unpack->packed.data = reallocate(NULL, PACKED_CAPACITY, 1);
    unpack->packed.capacity = PACKED_CAPACITY;
    return unpack;
}

void unpack_free(struct unpack *unpack) {
    if (unpack->gzip) {
        inflateEnd(unpack->gzip);
    }
    free(unpack->gzip);
    ZSTD_freeDCtx(unpack->zstd);
    free(unpack->packed.data);
    free(unpack);
}

void unpack_restart(struct unpack *unpack) {
    unpack->state = STATE_START;
    unpack->source_flow = FLOW_MORE;
    unpack->packed.start = unpack->packed.end = 0;
}

// From here on, FLOW_WAIT means that a step needs more packed bytes.

static enum flow fail_flow(struct error *error, const char *cause) {
    fail(error, "%s", cause);
    return FLOW_FAILED;
}

static enum flow fail_damaged(struct error *error, const char *format, const char *detail) {
    fail(error, "the %s data is damaged (%s)", format, detail);
    return FLOW_FAILED;
}

// The low four bits of its magic number are free.
static enum sniff sniff_skippable_frame(struct span bytes) {
    if (bytes.size == 0) {
        return SNIFF_UNSURE;
    }
    return (bytes.data[0] & 0xf0) == 0x50 ? sniff_prefix(span_after(bytes, 1), span_of("*M\x18"))
                                          : SNIFF_NO;
}

static enum sniff sniff_format(const struct unpack *unpack, struct format *format) {
    struct span bytes = queue_span(&unpack->packed);
    *format = (struct format){.state = STATE_ZSTD_HEADER};
    enum sniff answer = sniff_skippable_frame(bytes);
    for (size_t i = 0; i < COUNT_OF(FORMATS) && answer != SNIFF_YES; i++) {
        enum sniff match = sniff_prefix(bytes, FORMATS[i].magic);
        if (match != SNIFF_NO && !(FORMATS[i].refusal && unpack->raw)) {
            *format = FORMATS[i];
            answer = match;
        }
    }
    return answer;
}

static enum flow begin_gzip(struct unpack *unpack, struct error *error) {
    if (unpack->gzip) {
        inflateEnd(unpack->gzip);
    } else {
        unpack->gzip = allocate(1, sizeof *unpack->gzip);
    }
    int gzip_wrapper = 16;
    int status = inflateInit2(unpack->gzip, MAX_WBITS + gzip_wrapper);
    return status == Z_OK ? FLOW_MORE : fail_flow(error, zError(status));
}

static enum flow begin_member(struct unpack *unpack, struct error *error) {
    struct format format;
    enum sniff answer = sniff_format(unpack, &format);
    if (answer == SNIFF_YES) {
        if (format.refusal) {
            return fail_flow(error, format.refusal);
        }
        unpack->state = format.state;
        return format.state == STATE_GZIP ? begin_gzip(unpack, error) : FLOW_MORE;
    }
    if (unpack->state == STATE_BETWEEN) {
        return answer == SNIFF_UNSURE ? FLOW_WAIT
                                      : fail_flow(error, "other data follows the compressed data");
    }
    if (answer == SNIFF_UNSURE && !flow_is_over(unpack->source_flow)) {
        return FLOW_WAIT;
    }
    unpack->state = STATE_PLAIN;
    return FLOW_MORE;
}

// Tapes and some archivers fill the last block with zeros.
static void skip_padding(struct queue *packed) {
    while (packed->start < packed->end && packed->data[packed->start] == 0) {
        packed->start++;
    }
}

static enum flow step_gzip(struct unpack *unpack, struct queue *out, struct error *error) {
    struct queue *packed = &unpack->packed;
    z_stream *stream = unpack->gzip;
    stream->next_in = (Bytef *)packed->data + packed->start;
    stream->avail_in = (uInt)(packed->end - packed->start);
    stream->next_out = (Bytef *)out->data + out->end;
    stream->avail_out = (uInt)queue_room(out);
    int status = inflate(stream, Z_NO_FLUSH);
    packed->start = packed->end - stream->avail_in;
    out->end = (size_t)((char *)stream->next_out - out->data);

    if (status == Z_STREAM_END) {
        unpack->state = STATE_BETWEEN;
    } else if (status == Z_BUF_ERROR) {
        return FLOW_WAIT;
    } else if (status != Z_OK) {
        return fail_damaged(error, "gzip", stream->msg ? stream->msg : zError(status));
    }
    return FLOW_MORE;
}

// RFC 8878, section 3.1.1.1. The library tells this only through its unstable interface.
static uint64_t zstd_window_size(struct span header, uint64_t content_size) {
    bool skippable = sniff_skippable_frame(header) == SNIFF_YES;
    bool single_segment = header.data[4] & 0x20;
    if (skippable || single_segment) {
        return content_size;
    }
    unsigned descriptor = (unsigned char)header.data[5];
    uint64_t base = (uint64_t)1 << (10 + (descriptor >> 3));
    return base + base / 8 * (descriptor & 7);
}

static enum flow begin_zstd(struct unpack *unpack, struct error *error) {
    struct span header = queue_span(&unpack->packed);
    uint64_t content_size = ZSTD_getFrameContentSize(header.data, header.size);
    if (content_size == ZSTD_CONTENTSIZE_ERROR) {
        return header.size < ZSTD_LARGEST_HEADER ? FLOW_WAIT
                                                 : fail_damaged(error, "zstd", "bad frame header");
    }
    uint64_t window = zstd_window_size(header, content_size);
    if (window > ZSTD_LARGEST_WINDOW) {
        return fail_flow(error, "the zstd window is larger than 128 MiB; "
                                "pipe the file through zstd -dc --long=31");
    }
    input_memory_raise(unpack->memory, MEMORY_FOR_ZSTD, MIN(window, content_size) + ZSTD_OVERHEAD);
    if (!unpack->zstd) {
        unpack->zstd = ZSTD_createDCtx();
    }
    if (!unpack->zstd) {
        return fail_flow(error, "no memory for zstd");
    }
    ZSTD_DCtx_reset(unpack->zstd, ZSTD_reset_session_only);
    unpack->state = STATE_ZSTD;
    return FLOW_MORE;
}

static enum flow step_zstd(struct unpack *unpack, struct queue *out, struct error *error) {
    struct span packed = queue_span(&unpack->packed);
    ZSTD_inBuffer input = {packed.data, packed.size, 0};
    ZSTD_outBuffer output = {out->data + out->end, queue_room(out), 0};
    size_t status = ZSTD_decompressStream(unpack->zstd, &output, &input);
    if (ZSTD_isError(status)) {
        return fail_damaged(error, "zstd", ZSTD_getErrorName(status));
    }
    unpack->packed.start += input.pos;
    out->end += output.pos;
    unpack->zstd_may_hold_text = output.pos == output.size;
    if (status == 0) {
        unpack->state = STATE_BETWEEN;
    }
    return FLOW_MORE;
}

static enum flow step(struct unpack *unpack, struct queue *out, struct error *error) {
    bool has_input = queue_span(&unpack->packed).size > 0;
    switch (unpack->state) {
    case STATE_START:
        return begin_member(unpack, error);
    case STATE_BETWEEN:
        skip_padding(&unpack->packed);
        return begin_member(unpack, error);
    case STATE_GZIP:
        return step_gzip(unpack, out, error);
    case STATE_ZSTD_HEADER:
        return begin_zstd(unpack, error);
    case STATE_ZSTD:
        // The library takes repeated calls that have nothing to do for an error.
        return has_input || unpack->zstd_may_hold_text ? step_zstd(unpack, out, error) : FLOW_WAIT;
    default:
        queue_move(out, &unpack->packed);
        return has_input ? FLOW_MORE : FLOW_WAIT;
    }
}

static enum flow finish(const struct unpack *unpack, struct error *error) {
    bool between_members = unpack->state == STATE_BETWEEN && queue_span(&unpack->packed).size == 0;
    if (unpack->source_flow == FLOW_FAILED || unpack->state == STATE_PLAIN || between_members) {
        return unpack->source_flow;
    }
    return fail_flow(error, "the compressed data is cut off");
}

enum flow unpack_read(struct unpack *unpack, struct queue *out, struct error *error) {
    enum flow flow = step(unpack, out, error);
    if (flow != FLOW_WAIT) {
        return flow;
    }
    if (flow_is_over(unpack->source_flow)) {
        return finish(unpack, error);
    }
    queue_compact(&unpack->packed);
    struct queue *target = unpack->state == STATE_PLAIN ? out : &unpack->packed;
    unpack->source_flow = source_read(unpack->source, target, error);
    return unpack->source_flow == FLOW_WAIT ? FLOW_WAIT : FLOW_MORE;
}

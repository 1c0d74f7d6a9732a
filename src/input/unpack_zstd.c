// One frame of a zstd file.
#include "base/memory.h"
#include "input/packing.h"

#include <stdlib.h>
#include <zstd.h>

#define LARGEST_HEADER 18

struct frame {
    ZSTD_DCtx *context;
    bool has_begun;
    bool may_hold_text; // its last step filled the output
};

static void *open_zstd(const char *format, struct error *error) {
    ZSTD_DCtx *context = ZSTD_createDCtx();
    if (!context) {
        fail(error, "no memory for %s", format);
        return NULL;
    }
    struct frame *frame = allocate(1, sizeof *frame);
    frame->context = context;
    return frame;
}

// RFC 8878, section 3.1.1.1. The library tells this only through its unstable interface.
static uint64_t window_size(struct span header, uint64_t content_size) {
    bool is_skippable = header.data[0] != (char)ZSTD_MAGICNUMBER;
    bool is_single_segment = header.data[4] & 0x20;
    if (is_skippable || is_single_segment) {
        return content_size;
    }
    unsigned descriptor = (unsigned char)header.data[5];
    uint64_t base = (uint64_t)1 << (10 + (descriptor >> 3));
    return MIN(base + base / 8 * (descriptor & 7), content_size);
}

static enum flow begin(struct frame *frame, struct packed *packed, struct error *error) {
    struct span header = queue_span(&packed->bytes);
    uint64_t content_size = ZSTD_getFrameContentSize(header.data, header.size);
    if (content_size == ZSTD_CONTENTSIZE_ERROR) {
        return header.size < LARGEST_HEADER ? FLOW_WAIT
                                            : fail_damaged(error, "zstd", "bad frame header");
    }
    packed->window_size = window_size(header, content_size);
    frame->has_begun = true;
    return FLOW_MORE;
}

static enum flow step_zstd(void *state, struct packed *packed, struct queue *out,
                           struct error *error) {
    struct frame *frame = state;
    if (!frame->has_begun) {
        return begin(frame, packed, error);
    }
    struct span bytes = queue_span(&packed->bytes);
    // The library takes repeated calls that have nothing to do for an error.
    if (bytes.size == 0 && !frame->may_hold_text) {
        return FLOW_WAIT;
    }
    ZSTD_inBuffer input = {bytes.data, bytes.size, 0};
    ZSTD_outBuffer output = {out->data + out->end, queue_room(out), 0};
    size_t status = ZSTD_decompressStream(frame->context, &output, &input);
    if (ZSTD_isError(status)) {
        return fail_damaged(error, "zstd", ZSTD_getErrorName(status));
    }
    packed->bytes.start += input.pos;
    out->end += output.pos;
    frame->may_hold_text = output.pos == output.size;
    return status == 0 ? FLOW_END : FLOW_MORE;
}

static void close_zstd(void *state) {
    ZSTD_freeDCtx(((struct frame *)state)->context);
    free(state);
}

const struct unpacker ZSTD_UNPACKER = {open_zstd, step_zstd, close_zstd};

// One member of a gzip file.
#include "base/memory.h"
#include "input/packing.h"

#include <stdlib.h>
#include <zlib.h>

static void *open_gzip(const char *format, struct error *error) {
    z_stream *stream = allocate(1, sizeof *stream);
    int gzip_wrapper = 16;
    int status = inflateInit2(stream, MAX_WBITS + gzip_wrapper);
    if (status != Z_OK) {
        fail(error, "cannot read %s: %s", format, zError(status));
        free(stream);
        return NULL;
    }
    return stream;
}

static enum flow step_gzip(void *state, struct packed *packed, struct queue *out,
                           struct error *error) {
    z_stream *stream = state;
    struct queue *in = &packed->bytes;
    stream->next_in = (Bytef *)in->data + in->start;
    stream->avail_in = (uInt)(in->end - in->start);
    stream->next_out = (Bytef *)out->data + out->end;
    stream->avail_out = (uInt)queue_room(out);
    int status = inflate(stream, Z_NO_FLUSH);
    in->start = in->end - stream->avail_in;
    out->end = (size_t)((char *)stream->next_out - out->data);

    switch (status) {
    case Z_OK:
        return FLOW_MORE;
    case Z_BUF_ERROR:
        return FLOW_WAIT;
    case Z_STREAM_END:
        return FLOW_END;
    default:
        return fail_damaged(error, "gzip", stream->msg ? stream->msg : zError(status));
    }
}

static void close_gzip(void *state) {
    inflateEnd(state);
    free(state);
}

const struct unpacker GZIP_UNPACKER = {open_gzip, step_gzip, close_gzip};

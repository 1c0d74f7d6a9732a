#include "input/layer.h"

#include "base/memory.h"

#include <stdlib.h>

#define PACKED_CAPACITY (128 * KIB)

void layer_init(struct layer *layer) {
    *layer = (struct layer){.packed.bytes = queue_new(PACKED_CAPACITY)};
}

static void close_unpacker(struct layer *layer) {
    if (layer->state) {
        layer->kind->unpacker->close(layer->state);
    }
    layer->state = NULL;
    layer->stage = LAYER_BETWEEN;
}

void layer_free(struct layer *layer) {
    close_unpacker(layer);
    buffer_free(&layer->name);
    free(layer->packed.bytes.data);
}

bool layer_is_archive(const struct layer *layer) {
    return layer->kind && layer->kind->has_members;
}

static enum flow open_unpacker(struct layer *layer, const struct file_kind *kind,
                               struct error *error) {
    layer->kind = kind;
    layer->stage = LAYER_UNPACKING;
    layer->state = kind->unpacker->open(kind->name, error);
    return layer->state ? FLOW_MORE : FLOW_FAILED;
}

enum flow layer_identify(struct layer *layer, bool raw, bool nul_ends_records,
                         struct error *error) {
    const struct file_kind *kind = NULL;
    enum sniff answer = sniff_file_kind(queue_span(&layer->packed.bytes),
                                        flow_is_over(layer->supply), nul_ends_records, &kind);
    if (answer == SNIFF_UNSURE) {
        return FLOW_WAIT;
    }
    if (answer == SNIFF_YES && kind->unpacker) {
        return open_unpacker(layer, kind, error);
    }
    if (answer == SNIFF_YES && !raw) {
        fail(error, "it is %s, not text%s%s", kind->name, kind->advice ? "; " : "",
             kind->advice ? kind->advice : "");
        return FLOW_FAILED;
    }
    layer->stage = LAYER_TEXT;
    return FLOW_MORE;
}

static enum flow seek_stream(struct layer *layer, struct error *error) {
    // Tapes and some archivers fill the last block with zeros.
    struct queue *bytes = &layer->packed.bytes;
    while (bytes->start < bytes->end && bytes->data[bytes->start] == 0) {
        bytes->start++;
    }
    const struct file_kind *kind = NULL;
    enum sniff answer = sniff_magic(queue_span(bytes), &kind);
    if (answer == SNIFF_UNSURE) {
        return FLOW_WAIT;
    }
    return answer == SNIFF_YES && kind->unpacker && !kind->has_members
               ? open_unpacker(layer, kind, error)
               : fail_flow(error, "other data follows the compressed data");
}

// The directory that ends a zip file is left unread, and another zip file may follow it.
static enum flow seek_archive(struct layer *layer, struct error *error) {
    struct queue *bytes = &layer->packed.bytes;
    struct span rest = queue_span(bytes);
    size_t magic_size = strlen(ZIP_MEMBER_MAGIC);
    const char *next = memmem(rest.data, rest.size, ZIP_MEMBER_MAGIC, magic_size);
    if (next) {
        bytes->start += (size_t)(next - rest.data);
        return open_unpacker(layer, layer->kind, error);
    }
    bytes->start = bytes->end - (layer->packed.is_whole ? 0 : MIN(rest.size, magic_size - 1));
    return FLOW_WAIT;
}

static enum flow step_unpacker(struct layer *layer, struct queue *out, struct error *error) {
    enum flow flow = layer->kind->unpacker->step(layer->state, &layer->packed, out, error);
    if (flow == FLOW_END && !layer->packed.member) {
        close_unpacker(layer);
        return FLOW_MORE;
    }
    return flow;
}

static enum flow step(struct layer *layer, struct queue *out, struct error *error) {
    switch (layer->stage) {
    case LAYER_UNPACKING:
        return step_unpacker(layer, out, error);
    case LAYER_BETWEEN:
        return layer_is_archive(layer) ? seek_archive(layer, error) : seek_stream(layer, error);
    default:
        return queue_move(out, &layer->packed.bytes) > 0 ? FLOW_MORE : FLOW_WAIT;
    }
}

enum flow layer_step(struct layer *layer, struct queue *out, struct error *error) {
    layer->packed.is_whole = flow_is_over(layer->supply);
    enum flow flow = step(layer, out, error);
    if (!layer->packed.is_whole || (flow != FLOW_WAIT && flow != FLOW_FAILED)) {
        return flow;
    }
    // A fault further out is the cause of any here.
    if (layer->supply == FLOW_FAILED) {
        *error = layer->supply_error;
        return FLOW_FAILED;
    }
    if (flow == FLOW_FAILED) {
        return flow;
    }
    bool is_complete =
        layer->stage != LAYER_UNPACKING && queue_span(&layer->packed.bytes).size == 0;
    return is_complete ? FLOW_END : fail_flow(error, "the compressed data is cut off");
}

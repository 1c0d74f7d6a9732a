#include "input/unpack.h"

#include "base/memory.h"
#include "input/layer.h"

#include <stdlib.h>

#define LAYER_MEMORY MIB            // its queue, its unpacker's state, and blocks on their way
#define LIBARCHIVE_MEMORY (8 * MIB) // with the libraries that it brings

struct unpack {
    struct source *source;
    struct input_memory *memory;
    bool raw;
    bool nul_ends_records;

    struct layer layers[UNPACK_MAX_DEPTH + 1];
    size_t count;
    bool has_told; // the top layer has been given as a text or as a failure
};

struct unpack *unpack_new(struct source *source, struct input_memory *memory, bool raw,
                          bool nul_ends_records) {
    struct unpack *unpack = allocate(1, sizeof *unpack);
    unpack->source = source;
    unpack->memory = memory;
    unpack->raw = raw;
    unpack->nul_ends_records = nul_ends_records;
    return unpack;
}

static struct layer *top_layer(struct unpack *unpack) {
    return &unpack->layers[unpack->count - 1];
}

static void pop_layers(struct unpack *unpack, size_t kept_count) {
    while (unpack->count > kept_count) {
        layer_free(&unpack->layers[--unpack->count]);
    }
}

static void push_layer(struct unpack *unpack, const char *name, const char *member) {
    struct layer *layer = &unpack->layers[unpack->count++];
    layer_init(layer);
    buffer_printf(&layer->name, "%s", name);
    if (member) {
        buffer_printf(&layer->name, "(%.1024s)", member);
    }
}

void unpack_free(struct unpack *unpack) {
    pop_layers(unpack, 0);
    free(unpack);
}

void unpack_restart(struct unpack *unpack, const char *name) {
    pop_layers(unpack, 0);
    push_layer(unpack, name, NULL);
    unpack->has_told = false;
}

const char *unpack_name(const struct unpack *unpack) {
    return unpack->layers[unpack->count - 1].name.data;
}

// Follows each step of a layer, which may have asked for a larger window.
static bool grant_memory(struct unpack *unpack, const struct layer *asker, struct error *error) {
    uint64_t windows = 0;
    for (size_t i = 0; i < unpack->count; i++) {
        windows += MIN(unpack->layers[i].packed.window_size, UNPACK_MAX_WINDOWS + 1);
    }
    if (windows > UNPACK_MAX_WINDOWS) {
        const char *name = asker->kind->name;
        return fail(error, "unpacking needs more than %zu MiB; pipe the file through %s -dc%s",
                    UNPACK_MAX_WINDOWS / MIB, name, strcmp(name, "zstd") ? "" : " --long=31");
    }
    if (asker->kind->unpacker == &LIBARCHIVE_UNPACKER) {
        input_memory_raise(unpack->memory, MEMORY_FOR_LIBARCHIVE, LIBARCHIVE_MEMORY);
    }
    input_memory_raise(unpack->memory, MEMORY_FOR_UNPACKING,
                       windows + (unpack->count - 1) * LAYER_MEMORY);
    return true;
}

// NOLINTBEGIN(misc-no-recursion): UNPACK_MAX_DEPTH bounds it.
static enum flow pull(struct unpack *unpack, struct layer *layer, struct queue *out,
                      struct error *error);

static enum flow supply(struct unpack *unpack, struct layer *layer, struct queue *target) {
    queue_compact(&layer->packed.bytes);
    layer->supply = layer == unpack->layers
                        ? source_read(unpack->source, target, &layer->supply_error)
                        : pull(unpack, layer - 1, target, &layer->supply_error);
    return layer->supply == FLOW_WAIT ? FLOW_WAIT : FLOW_MORE;
}

static enum flow pull(struct unpack *unpack, struct layer *layer, struct queue *out,
                      struct error *error) {
    enum flow flow = layer_step(layer, out, error);
    if (layer->kind && !grant_memory(unpack, layer, error)) {
        return FLOW_FAILED;
    }
    if (flow != FLOW_WAIT) {
        return flow;
    }
    return supply(unpack, layer, layer->stage == LAYER_TEXT ? out : &layer->packed.bytes);
}
// NOLINTEND(misc-no-recursion)

enum flow unpack_read(struct unpack *unpack, struct queue *out, struct error *error) {
    return pull(unpack, top_layer(unpack), out, error);
}

// Goes back to the nearest archive that may have further members.
static void leave_member(struct unpack *unpack) {
    do {
        pop_layers(unpack, unpack->count - 1);
    } while (unpack->count > 0 && !layer_is_archive(top_layer(unpack)));
    if (unpack->count > 0) {
        top_layer(unpack)->packed.member = NULL;
    }
}

static enum unpack_event event_of(enum flow flow) {
    return flow == FLOW_FAILED ? UNPACK_FAILED : flow == FLOW_WAIT ? UNPACK_WAITS : UNPACK_BUSY;
}

static enum unpack_event identify(struct unpack *unpack, struct layer *layer, struct error *error) {
    enum flow flow = layer_identify(layer, unpack->raw, unpack->nul_ends_records, error);
    if (flow != FLOW_MORE) {
        return event_of(flow == FLOW_WAIT ? supply(unpack, layer, &layer->packed.bytes) : flow);
    }
    if (layer->stage == LAYER_TEXT) {
        return UNPACK_TEXT;
    }
    if (unpack->count > UNPACK_MAX_DEPTH) {
        fail(error, "it is packed more than %d levels deep", UNPACK_MAX_DEPTH);
        return UNPACK_FAILED;
    }
    if (!layer_is_archive(layer)) {
        push_layer(unpack, layer->name.data, NULL);
    }
    return UNPACK_BUSY;
}

static enum unpack_event enter_member(struct unpack *unpack, struct layer *archive,
                                      struct error *error) {
    const char *member = archive->packed.member;
    if (!archive->has_had_member && strcmp(archive->kind->name, "zip") == 0 &&
        starts_office_document(member)) {
        fail(error, "it is an Office document, not text; save it as CSV");
        return UNPACK_FAILED;
    }
    archive->has_had_member = true;
    if (is_finder_data(member)) {
        archive->packed.member = NULL;
    } else {
        push_layer(unpack, archive->name.data, member);
    }
    return UNPACK_BUSY;
}

static enum unpack_event seek_member(struct unpack *unpack, struct layer *archive,
                                     struct error *error) {
    enum flow flow = pull(unpack, archive, NULL, error);
    if (flow == FLOW_END) {
        leave_member(unpack);
    } else if (archive->packed.member && flow != FLOW_FAILED) {
        return enter_member(unpack, archive, error);
    }
    return event_of(flow);
}

enum unpack_event unpack_seek(struct unpack *unpack, struct error *error) {
    if (unpack->has_told) {
        do {
            leave_member(unpack);
        } while (unpack->count > 0 && top_layer(unpack)->packed.is_broken);
    }
    if (unpack->count == 0) {
        unpack->has_told = false;
        return UNPACK_DONE;
    }
    struct layer *layer = top_layer(unpack);
    enum unpack_event event = layer->stage == LAYER_UNKNOWN ? identify(unpack, layer, error)
                                                            : seek_member(unpack, layer, error);
    unpack->has_told = event == UNPACK_TEXT || event == UNPACK_FAILED;
    return event;
}

#include "input/unpack.h"

#include "base/buffer.h"
#include "base/memory.h"
#include "input/archive.h"

#include <errno.h>
#include <fcntl.h>
#include <poll.h>
#include <stdlib.h>
#include <unistd.h>
#include <zlib.h>
#include <zstd.h>

static bool is_standard_input(const char *path) {
    return strcmp(path, "-") == 0;
}

const char *source_name(const char *path) {
    return is_standard_input(path) ? "standard input" : path;
}

bool source_stat(const char *path, struct stat *status) {
    return (is_standard_input(path) ? fstat(STDIN_FILENO, status) : stat(path, status)) == 0;
}

// A larger pipe lets the writer run ahead, and saves switches between the two processes.
static void enlarge_pipe(int fd) {
#ifdef F_SETPIPE_SZ
    if (fcntl(fd, F_GETPIPE_SZ) < (int)FLOW_STEP) {
        fcntl(fd, F_SETPIPE_SZ, (int)FLOW_STEP);
    }
#else
    (void)fd;
#endif
}

bool source_open(struct source *source, const char *path, struct error *error) {
    // Other processes share the flags of standard input, so it is left blocking.
    source->is_inherited = is_standard_input(path);
    source->fd = source->is_inherited ? STDIN_FILENO
                                      : open(path, O_RDONLY | O_NONBLOCK | O_NOCTTY | O_CLOEXEC);
    struct stat status;
    if (source->fd < 0 || fstat(source->fd, &status) != 0) {
        fail(error, "%s", strerror(errno));
        source_close(source);
        return false;
    }
    source->is_regular = S_ISREG(status.st_mode);
    if (S_ISFIFO(status.st_mode)) {
        enlarge_pipe(source->fd);
    }
    return true;
}

void source_close(struct source *source) {
    if (source->fd >= 0 && !source->is_inherited) {
        close(source->fd);
    }
    source->fd = -1;
}

// Also keeps a FIFO that has had no writer yet from being read as an empty file.
static bool is_readable(const struct source *source) {
    struct pollfd request = {.fd = source->fd, .events = POLLIN};
    return source->is_regular || poll(&request, 1, 0) > 0;
}

enum flow source_read(struct source *source, struct queue *out, struct error *error) {
    if (!is_readable(source)) {
        return FLOW_WAIT;
    }
    ssize_t count = read(source->fd, out->data + out->end, queue_room(out));
    if (count >= 0) {
        out->end += (size_t)count;
        source->bytes_read += (size_t)count;
        return count > 0 ? FLOW_MORE : FLOW_END;
    }
    if (errno == EAGAIN || errno == EINTR) {
        return FLOW_WAIT;
    }
    fail(error, "%s", strerror(errno));
    return FLOW_FAILED;
}

// One member of a gzip file.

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

// One frame of a zstd file.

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

// Tells the kind of a file by its first bytes, and of an archive's member by its name.

#define ZIP_MEMBER_MAGIC "PK\3\4"

struct file_kind {
    const char *name;
    const struct unpacker *unpacker; // NULL if it is not text and cannot be made so
    bool has_members;
    const char *advice; // what to do with one that cannot; may be NULL
};

#define TAR_HEADER_SIZE 512
#define TAR_CHECKSUM_AT 148
#define TAR_CHECKSUM_SIZE 8
#define TAR_MAGIC_AT 257
#define TAR_RECORD_SIZE (20 * TAR_HEADER_SIZE)

#define MAGIC(literal) .magic = {literal, sizeof(literal) - 1}
#define UNPACK_FIRST "unpack it first"
#define SAVE_AS_CSV "save it as CSV"

static const struct signature {
    struct file_kind kind;
    struct span magic;
    unsigned loose_byte; // counted from 1: its low four bits are free
} SIGNATURES[] = {
    {{"gzip", &GZIP_UNPACKER, false, NULL}, MAGIC("\x1f\x8b\x08")},
    {{"zstd", &ZSTD_UNPACKER, false, NULL}, MAGIC("\x28\xb5\x2f\xfd")},
    {{"zstd", &ZSTD_UNPACKER, false, NULL}, MAGIC("P*M\x18"), .loose_byte = 1}, // skippable
    {{"xz", &LIBARCHIVE_UNPACKER, false, NULL}, MAGIC("\3757zXZ\0")},
    {{"bzip2", &LIBARCHIVE_UNPACKER, false, NULL}, MAGIC("BZh01AY&SY"), .loose_byte = 4},
    {{"bzip2", &LIBARCHIVE_UNPACKER, false, NULL}, MAGIC("BZh0\x17rE8P\x90"), .loose_byte = 4},
    {{"lz4", &LIBARCHIVE_UNPACKER, false, NULL}, MAGIC("\x04\x22\x4d\x18")},
    {{"lz4", &LIBARCHIVE_UNPACKER, false, NULL}, MAGIC("\x02\x21\x4c\x18")},
    {{"zip", &LIBARCHIVE_UNPACKER, true, NULL}, MAGIC(ZIP_MEMBER_MAGIC)},
    {{"zip", &LIBARCHIVE_UNPACKER, true, NULL}, MAGIC("PK\5\6")},
    {{"zip", &LIBARCHIVE_UNPACKER, true, NULL}, MAGIC("PK\7\10")}, // split, perhaps in one part

    {{"a bfdedup filter", .advice = "name it with --local"}, MAGIC("\0bfdup\r\n")},
    {{"a SQLite database", .advice = "pipe a query of it in"}, MAGIC("SQLite format 3\0")},
    {{"a PDF document", .advice = "extract its links first"}, MAGIC("%PDF-")},
    {{"a Parquet table", .advice = SAVE_AS_CSV}, MAGIC("PAR1\x15")},
    {{"an Office document", .advice = SAVE_AS_CSV}, MAGIC("\xd0\xcf\x11\xe0\xa1\xb1\x1a\xe1")},
    {{"a 7z archive", .advice = UNPACK_FIRST}, MAGIC("7z\xbc\xaf\x27\x1c")},
    {{"a RAR archive", .advice = UNPACK_FIRST}, MAGIC("Rar!\x1a\x07")},
    {{"an lzip file", .advice = UNPACK_FIRST}, MAGIC("LZIP\x01")},
    {{"an lzma file", .advice = UNPACK_FIRST}, MAGIC("]\0\0")},
    {{"a .Z file", .advice = UNPACK_FIRST}, MAGIC("\x1f\x9d\x90")},
    {{"a PNG image", .advice = NULL}, MAGIC("\x89PNG")},
    {{"a JPEG image", .advice = NULL}, MAGIC("\xff\xd8\xff")},
    {{"a GIF image", .advice = NULL}, MAGIC("GIF80a"), .loose_byte = 5},
    {{"a program", .advice = NULL}, MAGIC("\177ELF")},
};

static const struct file_kind TAR = {"tar", &LIBARCHIVE_UNPACKER, true, NULL};

static enum sniff sniff_signature(struct span bytes, const struct signature *signature) {
    for (size_t i = 0; i < MIN(bytes.size, signature->magic.size); i++) {
        int free_bits = i + 1 == signature->loose_byte ? 0x0f : 0;
        if ((bytes.data[i] & ~free_bits) != signature->magic.data[i]) {
            return SNIFF_NO;
        }
    }
    return bytes.size >= signature->magic.size ? SNIFF_YES : SNIFF_UNSURE;
}

// Of a line, a JSON value or an XML element.
static bool may_hold_an_end(struct span bytes, bool nul_ends_records) {
    for (size_t i = 0; i < bytes.size; i++) {
        if (bytes.data[i] ? strchr("\n\r}>", bytes.data[i]) != NULL : nul_ends_records) {
            return true;
        }
    }
    return false;
}

// The oldest kind of tar has no magic number, but every kind has this sum.
static bool is_tar_header(const char *header) {
    char written[TAR_CHECKSUM_SIZE + 1] = {0};
    memcpy(written, header + TAR_CHECKSUM_AT, TAR_CHECKSUM_SIZE);
    unsigned long sum = 0;
    for (size_t i = 0; i < TAR_HEADER_SIZE; i++) {
        bool is_in_checksum = i >= TAR_CHECKSUM_AT && i < TAR_CHECKSUM_AT + TAR_CHECKSUM_SIZE;
        sum += is_in_checksum ? ' ' : (unsigned char)header[i];
    }
    return header[TAR_HEADER_SIZE - 1] == 0 && strtoul(written, NULL, 8) == sum;
}

// An archive without members is a record of zeros.
static enum sniff sniff_empty_tar(struct span bytes, bool is_whole) {
    static const char zeros[TAR_RECORD_SIZE];
    if (bytes.size > sizeof zeros || memcmp(bytes.data, zeros, bytes.size) != 0) {
        return SNIFF_NO;
    }
    return is_whole && bytes.size % TAR_HEADER_SIZE == 0 ? SNIFF_YES : SNIFF_UNSURE;
}

static enum sniff sniff_tar(struct span bytes, bool is_whole, bool nul_ends_records) {
    if (bytes.size >= TAR_HEADER_SIZE) {
        return is_tar_header(bytes.data) ? SNIFF_YES
               : nul_ends_records        ? SNIFF_NO
                                         : sniff_empty_tar(bytes, is_whole);
    }
    if (may_hold_an_end(bytes, nul_ends_records)) {
        return SNIFF_NO;
    }
    bool is_cut_off = is_whole && bytes.size > TAR_MAGIC_AT && bytes.data[TAR_MAGIC_AT - 1] == 0 &&
                      span_starts_with(span_after(bytes, TAR_MAGIC_AT), "ustar");
    return is_cut_off ? SNIFF_YES : SNIFF_UNSURE;
}

// Knows every kind but tar.
static enum sniff sniff_magic(struct span bytes, const struct file_kind **kind) {
    enum sniff answer = SNIFF_NO;
    for (size_t i = 0; i < COUNT_OF(SIGNATURES) && answer != SNIFF_YES; i++) {
        enum sniff match = sniff_signature(bytes, &SIGNATURES[i]);
        if (match != SNIFF_NO) {
            *kind = &SIGNATURES[i].kind;
            answer = match;
        }
    }
    return answer;
}

// SNIFF_NO means text. Unless `is_whole`, it is unsure of bytes that may yet turn out to be
// something else, but never of those that could end a record, so that a live pipe stays live.
static enum sniff sniff_file_kind(struct span bytes, bool is_whole, bool nul_ends_records,
                                  const struct file_kind **kind) {
    enum sniff answer = sniff_magic(bytes, kind);
    if (answer == SNIFF_NO) {
        *kind = &TAR;
        answer = sniff_tar(bytes, is_whole, nul_ends_records);
    }
    return answer == SNIFF_UNSURE && is_whole ? SNIFF_NO : answer;
}

// Whether macOS put this member in, beside the user's files.
static bool is_finder_data(const char *member) {
    const char *slash = strrchr(member, '/');
    const char *name = slash ? slash + 1 : member;
    return span_starts_with(span_of(name), "._") || strcmp(name, ".DS_Store") == 0;
}

// Whether a zip file that starts with this member is an xlsx, an ods or the like.
static bool starts_office_document(const char *member) {
    static const char *const starts[] = {"[Content_Types].xml", "_rels/", "docProps/", "xl/",
                                         "word/numbering.xml"};
    for (size_t i = 0; i < COUNT_OF(starts); i++) {
        if (span_starts_with(span_of(member), starts[i])) {
            return true;
        }
    }
    return strcmp(member, "mimetype") == 0;
}

// One layer of packing, or the text beneath them all. It finds its own kind, and reads compressed
// streams that follow one another as zcat does.

enum layer_stage {
    LAYER_UNKNOWN,
    LAYER_TEXT,
    LAYER_UNPACKING,
    LAYER_BETWEEN, // a stream or an archive has ended, and another may follow
};

struct layer {
    enum layer_stage stage;
    const struct file_kind *kind;
    void *state; // of the kind's unpacker
    struct packed packed;
    struct buffer name; // of the file or member that the packed bytes are

    enum flow supply; // what the last addition to the packed bytes returned
    struct error supply_error;
    bool has_had_member;
};

#define PACKED_CAPACITY (128 * KIB)

static void layer_init(struct layer *layer) {
    *layer = (struct layer){.packed.bytes = queue_new(PACKED_CAPACITY)};
}

static void close_unpacker(struct layer *layer) {
    if (layer->state) {
        layer->kind->unpacker->close(layer->state);
    }
    layer->state = NULL;
    layer->stage = LAYER_BETWEEN;
}

static void layer_free(struct layer *layer) {
    close_unpacker(layer);
    buffer_free(&layer->name);
    free(layer->packed.bytes.data);
}

static bool layer_is_archive(const struct layer *layer) {
    return layer->kind && layer->kind->has_members;
}

static enum flow open_unpacker(struct layer *layer, const struct file_kind *kind,
                               struct error *error) {
    layer->kind = kind;
    layer->stage = LAYER_UNPACKING;
    layer->state = kind->unpacker->open(kind->name, error);
    return layer->state ? FLOW_MORE : FLOW_FAILED;
}

// Leaves LAYER_UNKNOWN, or asks for bytes with FLOW_WAIT. Unless `raw`, a file that is known not to
// be text is a failure.
static enum flow layer_identify(struct layer *layer, bool raw, bool nul_ends_records,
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

// Like an unpacker's step, for a layer whose kind is known. It gives FLOW_WAIT only while the
// supply lasts.
static enum flow layer_step(struct layer *layer, struct queue *out, struct error *error) {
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

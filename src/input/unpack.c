#include "input/unpack.h"

#include "base/buffer.h"
#include "base/threads.h"
#include "key/text.h"

#include <archive.h>
#include <archive_entry.h>
#include <dlfcn.h>
#include <errno.h>
#include <iconv.h>
#include <locale.h>
#include <zlib.h>
#include <zstd.h>

#define LEVEL_MEMORY MIB            // its queue, its library's state, and blocks on their way
#define LIBARCHIVE_MEMORY (8 * MIB) // with the libraries that it brings

// One level of packing, which makes the stream `out` from the stream `packed`.
struct decoder {
    struct unpack *unpack;
    struct stream *packed;
    struct stream out;
    const struct file_kind *kind; // NULL between compressed streams that follow one another
    // Adds to `out`. FLOW_WAIT asks for more packed bytes.
    enum flow (*step)(struct decoder *self);
    uint64_t window_size;

    // One of these three is in use at most.
    z_stream gzip;
    ZSTD_DCtx *zstd;
    struct archive *archive;

    // For libarchive.
    struct span block;  // what it has made and `out` has had no room for
    int64_t given_size; // of the packed bytes, in all
    bool is_starved;    // it has asked for more than there is
    bool is_broken;     // the failure of a member is the archive's too
};

// Turns and streams

static void await_turn(sem_t *turn) {
    while (sem_wait(turn) != 0 && errno == EINTR) {
    }
}

// False if the work is to stop. Every stream then fails, so that all calls return soon.
static bool hand_back(struct unpack *unpack) {
    if (!unpack->is_stopping) {
        sem_post(&unpack->callers_turn);
        await_turn(&unpack->own_turn);
    }
    return !unpack->is_stopping;
}

// Like fail(), for a function that returns a flow.
#define FAIL_FLOW(self, ...) (fail(&(self)->out.error, __VA_ARGS__), (enum flow)FLOW_FAILED)

static void set_flow(struct decoder *self, enum flow flow) {
    self->out.flow = flow;
    // A fault further out is the cause of any here.
    if (flow == FLOW_FAILED && self->packed->flow == FLOW_FAILED) {
        self->out.error = self->packed->error;
    }
}

// Waits until the stream has more bytes or is over. False if it was over already.
// NOLINTNEXTLINE(misc-no-recursion): UNPACK_MAX_DEPTH bounds it.
static bool refill(struct unpack *unpack, struct stream *stream) {
    if (flow_is_over(stream->flow)) {
        return false;
    }
    queue_compact(&stream->bytes);
    struct decoder *decoder = stream->decoder;
    for (size_t end = stream->bytes.end; stream->bytes.end == end && !flow_is_over(stream->flow);) {
        enum flow flow = decoder ? decoder->step(decoder) : FLOW_MORE;
        if (!decoder) {
            unpack->needs_bytes = true; // this is the file, which only the caller reads
        } else if (flow != FLOW_WAIT) {
            set_flow(decoder, flow);
        } else if (stream->bytes.end == end && !refill(unpack, decoder->packed)) {
            set_flow(decoder, FAIL_FLOW(decoder, "the compressed data is cut off"));
        }
        if (!hand_back(unpack)) {
            stream->flow = FLOW_FAILED;
        }
    }
    return true;
}

// Lets the caller hear of a rise before the memory is taken.
static void announce_memory(struct unpack *unpack) {
    size_t memory = unpack->windows + unpack->depth * LEVEL_MEMORY + unpack->library_memory;
    if (memory > unpack->memory) {
        unpack->memory = memory;
        hand_back(unpack);
    }
}

// A window counts until its level is left, so that the limit does not depend on how bytes arrive.
static bool allow_window(struct decoder *self, uint64_t size) {
    struct unpack *unpack = self->unpack;
    uint64_t others = unpack->windows - self->window_size;
    if (size > UNPACK_MAX_WINDOWS - others) {
        return fail(&self->out.error,
                    "unpacking needs more than %zu MiB; pipe the file through %s -dc%s",
                    UNPACK_MAX_WINDOWS / MIB, self->kind->name,
                    self->kind->packing == PACKING_ZSTD ? " --long=31" : "");
    }
    self->window_size = size;
    unpack->windows = others + size;
    announce_memory(unpack);
    return true;
}

// UTF-16 and UTF-32. A BOM is decoded like any character, and goes when its line is trimmed.

#define LAST_CODE_POINT 0x10ffffU
#define REPLACEMENT_CHARACTER 0xfffdU

// A lone surrogate is kept as its number, so that lines that differ stay different.
static char *put_invalid_unit(char *out, const char *bytes, const struct file_kind *kind) {
    uint32_t unit = 0;
    for (size_t i = 0; i < kind->unit_size; i++) {
        unit = unit << 8 | (unsigned char)bytes[kind->is_big_endian ? i : kind->unit_size - 1 - i];
    }
    return put_utf8(out, unit > LAST_CODE_POINT ? REPLACEMENT_CHARACTER : unit);
}

// These encodings have no state, so a converter need not outlive a step.
static enum flow step_utf(struct decoder *self) {
    iconv_t converter = iconv_open("UTF-8", self->kind->name);
    if ((intptr_t)converter == -1) {
        return FAIL_FLOW(self, "cannot decode %s: %s", self->kind->name, strerror(errno));
    }
    struct queue *packed = &self->packed->bytes;
    char *start = packed->data + packed->start;
    char *in = start;
    char *out = self->out.bytes.data + self->out.bytes.end;
    size_t room = queue_room(&self->out.bytes);
    size_t in_size = MIN(queue_span(packed).size, room / 2); // it grows by half at most
    while (iconv(converter, &in, &in_size, &out, &room) == (size_t)-1 && errno == EILSEQ) {
        out = put_invalid_unit(out, in, self->kind);
        in += self->kind->unit_size;
        in_size -= self->kind->unit_size;
    }
    iconv_close(converter);
    packed->start += (size_t)(in - start);
    self->out.bytes.end = (size_t)(out - self->out.bytes.data);

    if (in > start || !flow_is_over(self->packed->flow)) {
        return FLOW_WAIT;
    }
    if (in_size > 0) {
        return FAIL_FLOW(self, "the %.6s text is cut off inside a character", self->kind->name);
    }
    return self->packed->flow;
}

// One member of a gzip file, and one frame of a zstd file

static enum flow fail_damaged(struct decoder *self, const char *detail) {
    return FAIL_FLOW(self, "the %s data is damaged (%s)", self->kind->name, detail);
}

static enum flow step_gzip(struct decoder *self) {
    z_stream *gzip = &self->gzip;
    const int gzip_wrapper = 16;
    if (!gzip->state && inflateInit2(gzip, MAX_WBITS + gzip_wrapper) != Z_OK) {
        return FAIL_FLOW(self, "no memory for gzip");
    }
    struct queue *in = &self->packed->bytes;
    struct queue *out = &self->out.bytes;
    gzip->next_in = (Bytef *)in->data + in->start;
    gzip->avail_in = (uInt)queue_span(in).size;
    gzip->next_out = (Bytef *)out->data + out->end;
    gzip->avail_out = (uInt)queue_room(out);
    int status = inflate(gzip, Z_NO_FLUSH);
    in->start = in->end - gzip->avail_in;
    out->end = (size_t)((char *)gzip->next_out - out->data);
    if (status == Z_OK || status == Z_BUF_ERROR) {
        return gzip->avail_out > 0 ? FLOW_WAIT : FLOW_MORE;
    }
    return status == Z_STREAM_END ? FLOW_END
                                  : fail_damaged(self, gzip->msg ? gzip->msg : zError(status));
}

#define ZSTD_LONGEST_HEADER 18

// RFC 8878, section 3.1.1.1. The library tells this only through its unstable interface.
static uint64_t zstd_window_size(struct span header, uint64_t content_size) {
    bool is_skippable = header.data[0] != (char)ZSTD_MAGICNUMBER;
    bool is_single_segment = header.data[4] & 0x20;
    if (is_skippable || is_single_segment) {
        return content_size;
    }
    unsigned descriptor = (unsigned char)header.data[5];
    uint64_t base = (uint64_t)1 << (10 + (descriptor >> 3));
    return MIN(base + base / 8 * (descriptor & 7), content_size);
}

static enum flow step_zstd(struct decoder *self) {
    struct span bytes = queue_span(&self->packed->bytes);
    if (!self->zstd) {
        uint64_t content_size = ZSTD_getFrameContentSize(bytes.data, bytes.size);
        if (content_size == ZSTD_CONTENTSIZE_ERROR) {
            return bytes.size < ZSTD_LONGEST_HEADER ? FLOW_WAIT
                                                    : fail_damaged(self, "bad frame header");
        }
        if (!allow_window(self, zstd_window_size(bytes, content_size))) {
            return FLOW_FAILED;
        }
        self->zstd = ZSTD_createDCtx();
        if (!self->zstd) {
            return FAIL_FLOW(self, "no memory for zstd");
        }
    }
    struct queue *out = &self->out.bytes;
    ZSTD_inBuffer input = {bytes.data, bytes.size, 0};
    ZSTD_outBuffer output = {out->data + out->end, queue_room(out), 0};
    size_t status = ZSTD_decompressStream(self->zstd, &output, &input);
    if (ZSTD_isError(status)) {
        return fail_damaged(self, ZSTD_getErrorName(status));
    }
    self->packed->bytes.start += input.pos;
    out->end += output.pos;
    if (status == 0) {
        return FLOW_END;
    }
    return output.pos < output.size && input.pos == input.size ? FLOW_WAIT : FLOW_MORE;
}

// How much memory xz data will ask for, which libarchive neither tells nor limits. See "The .xz
// File Format", sections 2.1.1, 3.1 and 5.3.1.

// The header of a stream, and the longest header of its first block.
#define XZ_LONGEST_HEADERS (12 + 1024)
#define XZ_MAGIC "\3757zXZ"
#define XZ_HEADER_SIZE 12
#define LZMA2_FILTER 0x21

// The filters end with LZMA2: its id, the size 1, and the dictionary's size in one byte. Only zeros
// stand between that and the header's checksum.
static uint64_t xz_dictionary_of_block(struct span block) {
    const unsigned char *bytes = (const unsigned char *)block.data;
    size_t end = block.size > 0 ? bytes[0] * (size_t)4 : 0;
    if (end > block.size) {
        return 0;
    }
    while (end > 3 && bytes[end - 1] == 0) {
        end--;
    }
    if (end < 3 || bytes[end - 3] != LZMA2_FILTER || bytes[end - 2] != 1) {
        return 0;
    }
    unsigned code = bytes[end - 1] & 0x3fU;
    return (uint64_t)(2 | (code & 1)) << (code / 2 + 11);
}

// The largest dictionary that a stream which starts in these bytes names in its first block, or 0.
static uint64_t xz_dictionary_size(struct span bytes) {
    uint64_t largest = 0;
    for (const char *stream;
         (stream = memmem(bytes.data, bytes.size, XZ_MAGIC, sizeof XZ_MAGIC));) {
        bytes = span_after(bytes, MIN((size_t)(stream - bytes.data) + XZ_HEADER_SIZE, bytes.size));
        largest = MAX(largest, xz_dictionary_of_block(bytes));
    }
    return largest;
}

// xz, bzip2, lz4, zip and tar go through libarchive. It is loaded when a file first needs it, since
// linking it would add 3 ms to every start.

// Each is the library's function of that name with "archive_" before it.
#define LIBARCHIVE_FUNCTIONS(X)                                                                    \
    X(entry_filetype)                                                                              \
    X(entry_pathname)                                                                              \
    X(error_string)                                                                                \
    X(filter_bytes)                                                                                \
    X(format_name)                                                                                 \
    X(read_append_filter)                                                                          \
    X(read_data_block)                                                                             \
    X(read_free)                                                                                   \
    X(read_new)                                                                                    \
    X(read_next_header)                                                                            \
    X(read_open)                                                                                   \
    X(read_set_options)                                                                            \
    X(read_support_format_empty)                                                                   \
    X(read_support_format_raw)                                                                     \
    X(read_support_format_tar)                                                                     \
    X(read_support_format_zip_streamable)

static struct {
#define DECLARE(name) __typeof__(archive_##name) *(name);
    LIBARCHIVE_FUNCTIONS(DECLARE)
#undef DECLARE
    bool is_loaded;
} libarchive;

static bool load_libarchive(struct error *error) {
    if (!libarchive.is_loaded) {
        void *library = dlopen("libarchive.so.13", RTLD_LAZY);
        // This expands to `library && (libarchive.read_new = dlsym(...)) && ...`.
#define AND_FIND(name) &&(libarchive.name = dlsym(library, "archive_" #name))
        libarchive.is_loaded = library LIBARCHIVE_FUNCTIONS(AND_FIND);
#undef AND_FIND
    }
    return libarchive.is_loaded ||
           fail(error, "xz, bzip2, lz4, zip and tar need libarchive: %s", dlerror());
}

static const struct {
    int filter;
    size_t window_size; // the most that its blocks take; xz names its own
} LIBRARY_KINDS[] = {
    [PACKING_XZ] = {ARCHIVE_FILTER_XZ, 0},
    [PACKING_BZIP2] = {ARCHIVE_FILTER_BZIP2, 4 * MIB},
    [PACKING_LZ4] = {ARCHIVE_FILTER_LZ4, 17 * MIB},
    [PACKING_ZIP] = {ARCHIVE_FILTER_NONE, 4 * MIB},
    [PACKING_TAR] = {ARCHIVE_FILTER_NONE, 0},
};

// The end of xz data is held back, so that the library gets no header before it can be checked.
static la_ssize_t give_bytes(struct archive *archive, void *context, const void **data) {
    (void)archive;
    struct decoder *self = context;
    struct stream *packed = self->packed;
    bool is_xz = self->kind->packing == PACKING_XZ;
    size_t held_back = is_xz ? XZ_LONGEST_HEADERS : 0;
    while (queue_span(&packed->bytes).size <= held_back && refill(self->unpack, packed)) {
    }
    struct span bytes = queue_span(&packed->bytes);
    uint64_t window_size =
        is_xz ? xz_dictionary_size(bytes) : LIBRARY_KINDS[self->kind->packing].window_size;
    if (!allow_window(self, MAX(window_size, self->window_size))) {
        self->out.flow = FLOW_FAILED;
        return ARCHIVE_FATAL;
    }
    size_t size = bytes.size - (flow_is_over(packed->flow) ? 0 : held_back);
    *data = bytes.data;
    packed->bytes.start += size;
    self->given_size += (int64_t)size;
    self->is_starved = size == 0;
    return (la_ssize_t)size;
}

static enum flow fail_in_library(struct decoder *self) {
    if (self->out.flow == FLOW_FAILED) {
        return FLOW_FAILED; // give_bytes() has named the cause
    }
    if (self->is_starved) {
        return FAIL_FLOW(self, "the %s data is cut off", self->kind->name);
    }
    const char *cause = libarchive.error_string(self->archive);
    return FAIL_FLOW(self, "cannot read the %s data (%s)", self->kind->name,
                     cause ? cause : "it is damaged");
}

// The library is told the format, or it would undo further levels beyond the limits here.
static enum flow open_library(struct decoder *self) {
    self->unpack->library_memory = LIBARCHIVE_MEMORY;
    announce_memory(self->unpack);
    if (!load_libarchive(&self->out.error)) {
        return FLOW_FAILED;
    }
    struct archive *archive = self->archive = libarchive.read_new();
    if (!archive) {
        return FAIL_FLOW(self, "no memory for libarchive");
    }
    int status = ARCHIVE_OK;
    if (self->kind->packing == PACKING_ZIP) {
        libarchive.read_support_format_zip_streamable(archive);
    } else if (self->kind->packing == PACKING_TAR) {
        libarchive.read_support_format_tar(archive);
        libarchive.read_set_options(archive, "read_concatenated_archives");
    } else {
        libarchive.read_support_format_raw(archive);
        libarchive.read_support_format_empty(archive);
        status = libarchive.read_append_filter(archive, LIBRARY_KINDS[self->kind->packing].filter);
    }
    self->given_size = 0;
    if (status == ARCHIVE_OK) {
        status = libarchive.read_open(archive, self, NULL, give_bytes, NULL);
    }
    // Data that fails in its first block passes for empty, but leaves a message.
    return status == ARCHIVE_OK && !libarchive.error_string(archive) ? FLOW_MORE
                                                                     : fail_in_library(self);
}

// Goes to the next member. Compressed data has one, unless it is empty.
static enum flow next_entry(struct decoder *self, struct archive_entry **entry) {
    self->block.size = 0;
    int status = libarchive.read_next_header(self->archive, entry);
    if (status == ARCHIVE_OK || status == ARCHIVE_WARN) {
        return FLOW_MORE;
    }
    return status == ARCHIVE_EOF ? FLOW_END : fail_in_library(self);
}

static enum flow step_entry(struct decoder *self) {
    if (self->block.size == 0) {
        const void *data = NULL;
        size_t size = 0;
        int status = libarchive.read_data_block(self->archive, &data, &size, &(la_int64_t){0});
        if (status != ARCHIVE_OK) {
            self->is_broken = status == ARCHIVE_FATAL;
            return status == ARCHIVE_EOF ? FLOW_END : fail_in_library(self);
        }
        self->block = (struct span){data, size};
    }
    self->block = span_after(self->block, queue_add(&self->out.bytes, self->block));
    return FLOW_MORE;
}

// Takes back what the library was given beyond the end of its data. False if some of that is gone.
static bool take_back_unused(struct decoder *self) {
    struct queue *bytes = &self->packed->bytes;
    size_t unused = (size_t)(self->given_size - libarchive.filter_bytes(self->archive, -1));
    bool has_all = unused <= bytes->start;
    bytes->start -= MIN(unused, bytes->start);
    return has_all;
}

// Compressed streams that follow one another are one text, as with zcat

#define OTHER_DATA "other data follows the compressed data"

// One stream of xz, bzip2 or lz4.
static enum flow step_library(struct decoder *self) {
    enum flow flow = FLOW_MORE;
    if (self->archive) {
        flow = step_entry(self);
    } else if ((flow = open_library(self)) == FLOW_MORE) {
        flow = next_entry(self, &(struct archive_entry *){NULL});
    }
    return flow == FLOW_END && !take_back_unused(self) ? FAIL_FLOW(self, OTHER_DATA) : flow;
}

static void close_libraries(struct decoder *self) {
    inflateEnd(&self->gzip);
    ZSTD_freeDCtx(self->zstd);
    if (self->archive) {
        libarchive.read_free(self->archive);
    }
    self->zstd = NULL;
    self->archive = NULL;
}

static enum flow seek_compressed(struct decoder *self) {
    // Tapes and some archivers fill the last block with zeros.
    struct queue *bytes = &self->packed->bytes;
    while (bytes->start < bytes->end && bytes->data[bytes->start] == 0) {
        bytes->start++;
    }
    self->kind = file_kind_by_magic(queue_span(bytes));
    if (!self->kind) {
        return bytes->start == bytes->end && self->packed->flow == FLOW_END ? FLOW_END : FLOW_WAIT;
    }
    return file_kind_is_compressed(self->kind) ? FLOW_MORE : FAIL_FLOW(self, OTHER_DATA);
}

// A file may have a stream for each line, so one step goes through as many as are at hand. It ends
// after any call of libarchive, as the next might wait for bytes while text is held back.
static enum flow step_compressed(struct decoder *self) {
    enum flow flow = self->kind ? FLOW_MORE : seek_compressed(self);
    while (flow == FLOW_MORE) {
        enum packing packing = self->kind->packing;
        flow = packing == PACKING_GZIP   ? step_gzip(self)
               : packing == PACKING_ZSTD ? step_zstd(self)
                                         : step_library(self);
        if (flow != FLOW_END) {
            break;
        }
        close_libraries(self);
        flow = seek_compressed(self);
        if (queue_room(&self->out.bytes) == 0 ||
            (packing != PACKING_GZIP && packing != PACKING_ZSTD)) {
            break;
        }
    }
    return flow;
}

// The walk through all levels

// Returns when the caller has left the text.
static void give_text(struct unpack *unpack, struct stream *text, const char *name) {
    unpack->text = text;
    unpack->name = name;
    unpack->is_transcoded = text->decoder && text->decoder->step == step_utf;
    hand_back(unpack);
    while (unpack->text && refill(unpack, text)) {
    }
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

// The library sets no limit to the memory of these.
static bool has_unbounded_method(const struct decoder *self) {
    const char *name = libarchive.format_name(self->archive);
    return strstr(name, "(lzma") || strstr(name, "(xz") || strstr(name, "(zstd") ||
           strstr(name, "(ppmd");
}

// The directory that ends a zip file is left unread, and another zip file may follow it.
static enum flow seek_archive(struct decoder *self) {
    struct queue *bytes = &self->packed->bytes;
    size_t magic_size = strlen(ZIP_MEMBER_MAGIC);
    do {
        struct span rest = queue_span(bytes);
        const char *next = memmem(rest.data, rest.size, ZIP_MEMBER_MAGIC, magic_size);
        if (next) {
            bytes->start += (size_t)(next - rest.data);
            return open_library(self);
        }
        bytes->start = bytes->end - MIN(rest.size, magic_size - 1);
    } while (refill(self->unpack, self->packed));
    return self->packed->flow;
}

// NOLINTBEGIN(misc-no-recursion): UNPACK_MAX_DEPTH bounds it.
static void give_texts_in(struct unpack *unpack, struct stream *stream, const char *name);

static void give_member(struct decoder *self, const char *archive_name, const char *member) {
    struct buffer name = {0};
    buffer_printf(&name, "%s(%.1024s)", archive_name, member);
    if (has_unbounded_method(self)) {
        set_flow(
            self,
            FAIL_FLOW(self, "a zip member must be stored, deflated or bzip2; unpack it first"));
    }
    give_texts_in(self->unpack, &self->out, name.data);
    buffer_free(&name);
    stream_restart(&self->out);
}

// FLOW_FAILED is a fault of the archive that no member has shown.
static enum flow give_members(struct decoder *self, const char *name) {
    bool may_be_office_document = self->kind->packing == PACKING_ZIP;
    enum flow flow = open_library(self);
    while (flow == FLOW_MORE && !self->is_broken && !self->unpack->is_stopping) {
        struct archive_entry *entry = NULL;
        flow = next_entry(self, &entry);
        if (flow == FLOW_END) {
            take_back_unused(self);
            close_libraries(self);
            flow = seek_archive(self);
        } else if (flow == FLOW_MORE && libarchive.entry_filetype(entry) == AE_IFREG) {
            const char *member = libarchive.entry_pathname(entry);
            member = member ? member : "?";
            if (may_be_office_document && starts_office_document(member)) {
                return FAIL_FLOW(self, "it is an Office document, not text; save it as CSV");
            }
            may_be_office_document = false;
            if (!is_finder_data(member)) {
                give_member(self, name, member);
            }
        }
    }
    return flow;
}

static void give_archive(struct decoder *self, const char *name) {
    // The library gives only those names of members that the thread's locale can spell.
    locale_t utf8 = newlocale(LC_CTYPE_MASK, "C.UTF-8", (locale_t)0);
    locale_t outer = uselocale(utf8);
    self->step = step_entry;
    if (give_members(self, name) == FLOW_FAILED) {
        set_flow(self, FLOW_FAILED);
        give_text(self->unpack, &self->out, name);
    }
    uselocale(outer);
    if (utf8) {
        freelocale(utf8);
    }
}

static void give_texts_in(struct unpack *unpack, struct stream *stream, const char *name) {
    const struct file_kind *kind = NULL;
    while (!(kind = file_kind_of(queue_span(&stream->bytes), flow_is_over(stream->flow),
                                 unpack->options))) {
        refill(unpack, stream);
    }
    if (kind->packing == PACKING_NONE) {
        give_text(unpack, stream, name);
        return;
    }
    unpack->depth++;
    announce_memory(unpack);
    struct decoder decoder = {.unpack = unpack, .packed = stream, .kind = kind};
    struct stream *out = &decoder.out;
    *out = (struct stream){.bytes = queue_new(FLOW_STEP), .decoder = &decoder};
    if (kind->packing == PACKING_UTF) {
        decoder.step = step_utf;
        give_text(unpack, out, name);
    } else if (kind->packing == PACKING_NOT_TEXT) {
        out->flow = FAIL_FLOW(&decoder, "it is %s, not text%s%s", kind->name,
                              kind->advice ? "; " : "", kind->advice ? kind->advice : "");
        give_text(unpack, out, name);
    } else if (unpack->depth > UNPACK_MAX_DEPTH) {
        out->flow = FAIL_FLOW(&decoder, "it is packed more than %d levels deep", UNPACK_MAX_DEPTH);
        give_text(unpack, out, name);
    } else if (file_kind_is_compressed(kind)) {
        decoder.step = step_compressed;
        give_texts_in(unpack, out, name);
    } else {
        give_archive(&decoder, name);
    }
    close_libraries(&decoder);
    free(out->bytes.data);
    unpack->windows -= decoder.window_size;
    unpack->depth--;
}
// NOLINTEND(misc-no-recursion)

static void *run(void *argument) {
    struct unpack *unpack = argument;
    await_turn(&unpack->own_turn);
    give_texts_in(unpack, unpack->file, unpack->name);
    unpack->is_done = true;
    sem_post(&unpack->callers_turn);
    return NULL;
}

struct unpack *unpack_start(struct stream *file, const char *name,
                            const struct reader_options *options, struct error *error) {
    struct unpack *unpack = allocate(1, sizeof *unpack);
    *unpack = (struct unpack){.name = name, .options = options, .file = file};
    sem_init(&unpack->own_turn, 0, 0);
    sem_init(&unpack->callers_turn, 0, 0);
    if (!thread_start(&unpack->thread, run, unpack)) {
        fail(error, "cannot start a thread");
        free(unpack);
        return NULL;
    }
    return unpack;
}

void unpack_go_on(struct unpack *unpack) {
    unpack->needs_bytes = false;
    if (!unpack->is_done) {
        sem_post(&unpack->own_turn);
        await_turn(&unpack->callers_turn);
    }
}

void unpack_stop(struct unpack *unpack) {
    unpack->is_stopping = true;
    unpack_go_on(unpack);
    pthread_join(unpack->thread, NULL);
    sem_destroy(&unpack->own_turn);
    sem_destroy(&unpack->callers_turn);
    free(unpack);
}

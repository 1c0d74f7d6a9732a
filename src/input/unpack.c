#include "input/unpack.h"

#include "base/buffer.h"
#include "input/file_kind.h"

#include <archive.h>
#include <archive_entry.h>
#include <dlfcn.h>
#include <errno.h>
#include <iconv.h>
#include <locale.h>
#include <zlib.h>
#include <zstd.h>

#define MAX_DEPTH 8
#define MAX_WINDOWS (128 * MIB)     // the windows and dictionaries of all levels together
#define LEVEL_MEMORY (768 * KIB)    // its library's state, and blocks on their way
#define LIBARCHIVE_MEMORY (8 * MIB) // with the libraries that it brings, which stay loaded

struct walk {
    text_reader *read;
    void *context;
    size_t depth;
    uint64_t windows;
};

// One level of packing, which makes the stream `out` from `out.packed`.
struct decoder {
    struct stream out;
    struct walk *walk;
    const struct file_kind *kind; // NULL between compressed streams that follow one another
    bool is_starved;              // it has used all the packed bytes at hand
    uint64_t window_size;
    size_t memory;

    // For UTF-16 and UTF-32, of the last bytes.
    size_t ascii_count;
    bool ends_in_ascii_line;

    // One of these three is in use at most.
    z_stream gzip;
    ZSTD_DCtx *zstd;
    struct archive *archive;

    // For libarchive.
    struct span block;  // what it has made and `out` has had no room for
    int64_t given_size; // of the packed bytes, in all
    bool is_broken;     // the failure of a member is the archive's too
};

// A window counts until its level is left, so that the limit does not depend on how bytes arrive.
static bool allow_window(struct decoder *self, uint64_t size) {
    uint64_t others = self->walk->windows - self->window_size;
    if (size > MAX_WINDOWS - others) {
        return fail(&self->out.error,
                    "unpacking needs more than %zu MiB; pipe the file through %s -dc%s",
                    MAX_WINDOWS / MIB, self->kind->name,
                    self->kind->packing == PACKING_ZSTD ? " --long=31" : "");
    }
    self->window_size = size;
    self->walk->windows = others + size;
    intake_hold(self->out.intake, &self->memory, LEVEL_MEMORY + size);
    return !self->out.intake->is_stopped;
}

// UTF-16 and UTF-32. A BOM is decoded like any character, and goes when its line is trimmed.

// 8-bit text that was appended would pass for Chinese. It shows by the bytes "://", which would be
// a pair of the rarest characters, or by its last line's end.
static void note_last_bytes(struct decoder *self, struct span bytes) {
    const size_t telling_size = 6;
    for (size_t i = bytes.size - MIN(bytes.size, telling_size + 1); i < bytes.size; i++) {
        signed char c = (signed char)bytes.data[i];
        self->ends_in_ascii_line = c == '\n' && self->ascii_count >= telling_size;
        self->ascii_count = c > ' ' || c == '\r' ? self->ascii_count + 1 : 0;
    }
}

// These encodings have no state, so a converter need not outlive a call.
static enum flow decode_utf(struct stream *out) {
    struct decoder *self = (struct decoder *)out;
    const char *name = self->kind->name;
    size_t unit_size = strstr(name, "16") ? 2 : 4;
    struct stream *packed = out->packed;
    iconv_t converter = iconv_open("UTF-8", name);
    if ((intptr_t)converter == -1) {
        return FAIL_FLOW(out, "cannot decode %s: %s", name, strerror(errno));
    }
    char *start = packed->data + packed->start;
    char *in = start;
    char *to = out->data + out->end;
    size_t room = stream_room(out);
    const char *url = memmem(start, stream_span(packed).size, "://", strlen("://"));
    size_t in_size = url ? (size_t)(url - start) : stream_span(packed).size;
    int fault = iconv(converter, &in, &in_size, &to, &room) == (size_t)-1 ? errno : 0;
    iconv_close(converter);
    // A NUL for a unit that is no character, or fits in no record, makes just its line an error.
    if (room > 0 && (fault == EILSEQ || (fault == E2BIG && in == start))) {
        *to++ = 0;
        in += unit_size;
    }
    packed->start += (size_t)(in - start);
    out->end = (size_t)(to - out->data);
    note_last_bytes(self, (struct span){start, (size_t)(in - start)});
    if (in > start || (!url && stream_refill(packed))) {
        return FLOW_MORE;
    }
    if (url || self->ends_in_ascii_line) {
        return FAIL_FLOW(out, "8-bit text follows the %.6s text; the rest is not read", name);
    }
    return in_size > 0 ? FAIL_FLOW(out, "the %.6s text is cut off inside a character", name)
                       : packed->flow;
}

// One member of a gzip file, and one frame of a zstd file

static enum flow fail_damaged(struct decoder *self, const char *detail) {
    return FAIL_FLOW(&self->out, "the %s data is damaged (%s)", self->kind->name, detail);
}

static enum flow decode_gzip(struct decoder *self) {
    z_stream *gzip = &self->gzip;
    struct stream *out = &self->out;
    struct stream *in = out->packed;
    const int gzip_wrapper = 16;
    if (!gzip->state && inflateInit2(gzip, MAX_WBITS + gzip_wrapper) != Z_OK) {
        return FAIL_FLOW(out, "no memory for gzip");
    }
    gzip->next_in = (Bytef *)in->data + in->start;
    gzip->avail_in = (uInt)stream_span(in).size;
    gzip->next_out = (Bytef *)out->data + out->end;
    gzip->avail_out = (uInt)stream_room(out);
    int status = inflate(gzip, Z_NO_FLUSH);
    in->start = in->end - gzip->avail_in;
    out->end = (size_t)((char *)gzip->next_out - out->data);
    self->is_starved = gzip->avail_out > 0;
    if (status == Z_OK || status == Z_BUF_ERROR) {
        return FLOW_MORE;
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

static enum flow decode_zstd(struct decoder *self) {
    struct stream *out = &self->out;
    struct span bytes = stream_span(out->packed);
    if (!self->zstd) {
        uint64_t content_size = ZSTD_getFrameContentSize(bytes.data, bytes.size);
        if (content_size == ZSTD_CONTENTSIZE_ERROR) {
            self->is_starved = true;
            return bytes.size < ZSTD_LONGEST_HEADER ? FLOW_MORE
                                                    : fail_damaged(self, "bad frame header");
        }
        if (!allow_window(self, zstd_window_size(bytes, content_size))) {
            return FLOW_FAILED;
        }
        self->zstd = ZSTD_createDCtx();
        if (!self->zstd) {
            return FAIL_FLOW(out, "no memory for zstd");
        }
    }
    ZSTD_inBuffer input = {bytes.data, bytes.size, 0};
    ZSTD_outBuffer output = {out->data + out->end, stream_room(out), 0};
    size_t status = ZSTD_decompressStream(self->zstd, &output, &input);
    if (ZSTD_isError(status)) {
        return fail_damaged(self, ZSTD_getErrorName(status));
    }
    out->packed->start += input.pos;
    out->end += output.pos;
    self->is_starved = output.pos < output.size && input.pos == input.size;
    return status == 0 ? FLOW_END : FLOW_MORE;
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
    struct stream *packed = self->out.packed;
    bool is_xz = self->kind->packing == PACKING_XZ;
    size_t held_back = is_xz ? XZ_LONGEST_HEADERS : 0;
    while (stream_span(packed).size <= held_back && stream_refill(packed)) {
    }
    struct span bytes = stream_span(packed);
    uint64_t window_size =
        is_xz ? xz_dictionary_size(bytes) : LIBRARY_KINDS[self->kind->packing].window_size;
    if (!allow_window(self, MAX(window_size, self->window_size))) {
        self->out.flow = FLOW_FAILED;
        return ARCHIVE_FATAL;
    }
    size_t size = bytes.size - (packed->flow == FLOW_MORE ? held_back : 0);
    *data = bytes.data;
    packed->start += size;
    self->given_size += (int64_t)size;
    self->is_starved = size == 0;
    return (la_ssize_t)size;
}

static enum flow fail_in_library(struct decoder *self) {
    if (self->out.flow == FLOW_FAILED) {
        return FLOW_FAILED; // give_bytes() has named the cause
    }
    if (self->is_starved) {
        return FAIL_FLOW(&self->out, "the %s data is cut off", self->kind->name);
    }
    const char *cause = libarchive.error_string(self->archive);
    return FAIL_FLOW(&self->out, "cannot read the %s data (%s)", self->kind->name,
                     cause ? cause : "it is damaged");
}

// The library is told the format, or it would undo further levels beyond the limits here.
static enum flow open_library(struct decoder *self) {
    intake_hold(self->out.intake, &self->out.intake->library_memory, LIBARCHIVE_MEMORY);
    if (!load_libarchive(&self->out.error)) {
        return FLOW_FAILED;
    }
    struct archive *archive = self->archive = libarchive.read_new();
    if (!archive) {
        return FAIL_FLOW(&self->out, "no memory for libarchive");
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

static enum flow decode_entry(struct stream *out) {
    struct decoder *self = (struct decoder *)out;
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
    self->block = stream_add(out, self->block);
    return FLOW_MORE;
}

// Takes back what the library was given beyond the end of its data. False if some of that is gone.
static bool take_back_unused(struct decoder *self) {
    struct stream *packed = self->out.packed;
    size_t unused = (size_t)(self->given_size - libarchive.filter_bytes(self->archive, -1));
    bool has_all = unused < packed->start;
    packed->start -= MIN(unused, packed->start - 1);
    return has_all;
}

static void close_libraries(struct decoder *self) {
    inflateEnd(&self->gzip);
    ZSTD_freeDCtx(self->zstd);
    if (self->archive) {
        libarchive.read_free(self->archive);
    }
    self->zstd = NULL;
    self->archive = NULL;
    self->is_starved = false;
}

// Compressed streams that follow one another are one text, as with zcat

#define OTHER_DATA "other data follows the compressed data"

// One stream of xz, bzip2 or lz4.
static enum flow decode_by_library(struct decoder *self) {
    enum flow flow = FLOW_MORE;
    if (self->archive) {
        flow = decode_entry(&self->out);
    } else if ((flow = open_library(self)) == FLOW_MORE) {
        flow = next_entry(self, &(struct archive_entry *){NULL});
    }
    self->is_starved = false; // the library reads on by itself
    return flow == FLOW_END && !take_back_unused(self) ? FAIL_FLOW(&self->out, OTHER_DATA) : flow;
}

static enum flow seek_compressed(struct decoder *self) {
    struct stream *packed = self->out.packed;
    // Tapes and some archivers fill the last block with zeros.
    while (packed->start < packed->end && packed->data[packed->start] == 0) {
        packed->start++;
    }
    if (packed->start == packed->end) {
        return stream_refill(packed) ? FLOW_MORE : packed->flow;
    }
    self->kind = file_kind_of(packed);
    return file_kind_is_compressed(self->kind) ? FLOW_MORE : FAIL_FLOW(&self->out, OTHER_DATA);
}

static enum flow decode_compressed(struct stream *out) {
    struct decoder *self = (struct decoder *)out;
    if (!self->kind) {
        return seek_compressed(self);
    }
    if (self->is_starved && !stream_refill(out->packed)) {
        return FAIL_FLOW(out, "the compressed data is cut off");
    }
    enum flow flow = self->kind->packing == PACKING_GZIP   ? decode_gzip(self)
                     : self->kind->packing == PACKING_ZSTD ? decode_zstd(self)
                                                           : decode_by_library(self);
    if (flow == FLOW_END) {
        close_libraries(self);
        self->kind = NULL;
    }
    return flow == FLOW_FAILED ? FLOW_FAILED : FLOW_MORE;
}

// The walk through all levels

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
    struct stream *packed = self->out.packed;
    size_t magic_size = strlen(ZIP_MEMBER_MAGIC);
    do {
        struct span rest = stream_span(packed);
        const char *next = memmem(rest.data, rest.size, ZIP_MEMBER_MAGIC, magic_size);
        if (next) {
            packed->start += (size_t)(next - rest.data);
            return open_library(self);
        }
        packed->start = packed->end - MIN(rest.size, magic_size - 1);
    } while (stream_refill(packed));
    return packed->flow;
}

// NOLINTBEGIN(misc-no-recursion): MAX_DEPTH bounds it.
static void give_texts_in(struct walk *walk, struct stream *stream, const char *name);

static void give_member(struct decoder *self, const char *archive_name, const char *member) {
    struct stream *out = &self->out;
    struct buffer name = {0};
    buffer_printf(&name, "%s(%.1024s)", archive_name, member);
    if (has_unbounded_method(self)) {
        out->flow =
            FAIL_FLOW(out, "a zip member must be stored, deflated or bzip2; unpack it first");
    }
    give_texts_in(self->walk, out, name.data);
    buffer_free(&name);
    stream_close(out);
    stream_open(out, out->intake, out->packed, decode_entry);
}

// FLOW_FAILED is a fault of the archive that no member has shown.
static enum flow give_members(struct decoder *self, const char *name) {
    bool may_be_office_document = self->kind->packing == PACKING_ZIP;
    enum flow flow = open_library(self);
    while (flow == FLOW_MORE && !self->is_broken && !self->out.intake->is_stopped) {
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
                return FAIL_FLOW(&self->out, "it is an Office document, not text; save it as CSV");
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
    struct stream *out = &self->out;
    out->fill = decode_entry;
    if (give_members(self, name) == FLOW_FAILED) {
        out->flow = FLOW_FAILED;
        out->error = out->packed->flow == FLOW_FAILED ? out->packed->error : out->error;
        self->walk->read(self->walk->context, out, name);
    }
    uselocale(outer);
    if (utf8) {
        freelocale(utf8);
    }
}

static void give_texts_in(struct walk *walk, struct stream *stream, const char *name) {
    const struct file_kind *kind = file_kind_of(stream);
    if (kind->packing == PACKING_NONE) {
        walk->read(walk->context, stream, name);
        return;
    }
    struct decoder self = {.walk = walk, .kind = kind};
    struct stream *out = &self.out;
    stream_open(out, stream->intake, stream, decode_compressed);
    allow_window(&self, 0);
    walk->depth++;
    if (kind->packing == PACKING_UTF) {
        out->fill = decode_utf;
        stream_refill(out);
        walk->read(walk->context, out, name);
    } else if (kind->packing == PACKING_NOT_TEXT) {
        out->flow = FAIL_FLOW(out, "it is %s, not text%s%s", kind->name, kind->advice ? "; " : "",
                              kind->advice ? kind->advice : "");
        walk->read(walk->context, out, name);
    } else if (walk->depth > MAX_DEPTH) {
        out->flow = FAIL_FLOW(out, "it is packed more than %d levels deep", MAX_DEPTH);
        walk->read(walk->context, out, name);
    } else if (file_kind_is_compressed(kind)) {
        give_texts_in(walk, out, name);
    } else {
        give_archive(&self, name);
    }
    close_libraries(&self);
    stream_close(out);
    intake_hold(stream->intake, &self.memory, 0);
    walk->windows -= self.window_size;
    walk->depth--;
}
// NOLINTEND(misc-no-recursion)

void unpack(struct stream *file, const char *name, text_reader *read, void *context) {
    give_texts_in(&(struct walk){.read = read, .context = context}, file, name);
}

// xz, bzip2, lz4, zip and tar, through libarchive. Its reads can only block, so they run in a
// coroutine, which pauses whenever it has something to tell or needs bytes.
#include "base/memory.h"
#include "input/coroutine.h"
#include "input/libarchive.h"
#include "input/packing.h"
#include "input/xz_header.h"

#include <locale.h>
#include <stdlib.h>

static const struct kind {
    const char *name;
    int filter;
    size_t window_size; // the most that its blocks take; xz names its own
} KINDS[] = {
    {"xz", ARCHIVE_FILTER_XZ, 0},          {"bzip2", ARCHIVE_FILTER_BZIP2, 4 * MIB},
    {"lz4", ARCHIVE_FILTER_LZ4, 17 * MIB}, {"zip", ARCHIVE_FILTER_NONE, 4 * MIB},
    {"tar", ARCHIVE_FILTER_NONE, 0},
};

struct unarchiver {
    const struct kind *kind;
    const struct libarchive *library;
    struct archive *archive;
    struct coroutine coroutine;
    struct packed *packed;

    size_t offered_size; // of the packed bytes, what the library may have
    int64_t given_size;  // what it has had in all
    bool is_starved;     // it has asked for more than there is

    // Why the coroutine paused.
    enum flow flow;
    struct span text;
    struct error failure;
};

static bool has_members(const struct unarchiver *self) {
    return self->kind->filter == ARCHIVE_FILTER_NONE;
}

// From here to open_archive(), all runs in the coroutine.

// False if the work is to stop.
static bool tell(struct unarchiver *self, enum flow flow) {
    self->flow = flow;
    return coroutine_pause(&self->coroutine);
}

static la_ssize_t give_bytes(struct archive *archive, void *context, const void **data) {
    (void)archive;
    struct unarchiver *self = context;
    struct queue *bytes = &self->packed->bytes;
    while (self->offered_size == 0 && !self->packed->is_whole) {
        if (!tell(self, FLOW_WAIT)) {
            return ARCHIVE_FATAL;
        }
    }
    size_t size = self->offered_size;
    *data = bytes->data + bytes->start;
    bytes->start += size;
    self->given_size += (int64_t)size;
    self->offered_size = 0;
    self->is_starved = size == 0;
    return (la_ssize_t)size;
}

static enum flow fail_in_library(struct unarchiver *self) {
    const char *cause = self->library->error_string(self->archive);
    if (self->is_starved) {
        fail(&self->failure, "the %s data is cut off", self->kind->name);
    } else {
        fail(&self->failure, "cannot read the %s data (%s)", self->kind->name,
             cause ? cause : "it is damaged");
    }
    return FLOW_FAILED;
}

// The library is told the format, or it would undo further layers beyond the caller's limits.
static bool begin(struct unarchiver *self) {
    const struct libarchive *library = self->library;
    struct archive *archive = self->archive;
    if (!has_members(self)) {
        library->read_support_format_raw(archive);
        library->read_support_format_empty(archive);
        if (library->read_append_filter(archive, self->kind->filter) != ARCHIVE_OK) {
            return false;
        }
    } else if (strcmp(self->kind->name, "zip") == 0) {
        library->read_support_format_zip_streamable(archive);
    } else {
        library->read_support_format_tar(archive);
        library->read_set_options(archive, "read_concatenated_archives");
    }
    // Data that fails in its first block passes for empty, but leaves a message.
    return library->read_open(archive, self, NULL, give_bytes, NULL) == ARCHIVE_OK &&
           !library->error_string(archive);
}

// FLOW_MORE if the caller left before the end.
static enum flow pass_text(struct unarchiver *self) {
    while (!has_members(self) || self->packed->member) {
        const void *data = NULL;
        size_t size = 0;
        la_int64_t offset = 0;
        int status = self->library->read_data_block(self->archive, &data, &size, &offset);
        if (status != ARCHIVE_OK) {
            self->packed->is_broken = status == ARCHIVE_FATAL;
            return status == ARCHIVE_EOF ? FLOW_END : fail_in_library(self);
        }
        self->text = (struct span){data, size};
        if (!tell(self, FLOW_MORE)) {
            break;
        }
    }
    return FLOW_MORE;
}

// The library sets no limit to the memory of these.
static bool has_unbounded_method(const struct unarchiver *self) {
    static const char *const methods[] = {"(lzma", "(xz", "(zstd", "(ppmd"};
    for (size_t i = 0; i < COUNT_OF(methods); i++) {
        if (strstr(self->library->format_name(self->archive), methods[i])) {
            return true;
        }
    }
    return false;
}

// False if the work is to stop.
static bool pass_member(struct unarchiver *self, struct archive_entry *entry) {
    const char *name = self->library->entry_pathname(entry);
    self->packed->member = name ? name : "?";
    if (!tell(self, FLOW_MORE)) {
        return false;
    }
    enum flow flow =
        has_unbounded_method(self)
            ? fail_flow(&self->failure,
                        "a zip member must be stored, deflated or bzip2; unpack it first")
            : pass_text(self);
    if (self->packed->is_broken && !self->packed->member) {
        return false; // the caller has left the member, and hears of this from the archive
    }
    return tell(self, self->packed->member ? flow : FLOW_MORE);
}

// What follows the end is the caller's to classify.
static enum flow return_unused_bytes(struct unarchiver *self) {
    struct queue *bytes = &self->packed->bytes;
    size_t unused = (size_t)(self->given_size - self->library->filter_bytes(self->archive, -1));
    bool is_lost = unused > bytes->start;
    bytes->start -= MIN(unused, bytes->start);
    return is_lost && !has_members(self)
               ? fail_flow(&self->failure, "other data follows the compressed data")
               : FLOW_END;
}

static enum flow pass_entries(struct unarchiver *self) {
    for (;;) {
        struct archive_entry *entry = NULL;
        int status = self->library->read_next_header(self->archive, &entry);
        if (status == ARCHIVE_EOF) {
            return return_unused_bytes(self);
        }
        if (status != ARCHIVE_OK && status != ARCHIVE_WARN) {
            return fail_in_library(self);
        }
        if (!has_members(self)) {
            return pass_text(self) == FLOW_END ? return_unused_bytes(self) : FLOW_FAILED;
        }
        if (self->library->entry_filetype(entry) == AE_IFREG && !pass_member(self, entry)) {
            return FLOW_FAILED;
        }
    }
}

static void run(void *context) {
    struct unarchiver *self = context;
    // The library gives only those names of members that the thread's locale can spell.
    locale_t utf8 = newlocale(LC_CTYPE_MASK, "C.UTF-8", (locale_t)0);
    uselocale(utf8);
    self->archive = self->library->read_new();
    if (!self->archive) {
        self->flow = fail_flow(&self->failure, "no memory for libarchive");
    } else {
        self->flow = begin(self) ? pass_entries(self) : fail_in_library(self);
        self->library->read_free(self->archive);
    }
    uselocale(LC_GLOBAL_LOCALE);
    if (utf8) {
        freelocale(utf8);
    }
}

static void *open_archive(const char *format, struct error *error) {
    struct unarchiver *self = allocate(1, sizeof *self);
    for (self->kind = KINDS; strcmp(self->kind->name, format) != 0;) {
        self->kind++;
    }
    self->library = libarchive_load(error);
    if (!self->library || !coroutine_start(&self->coroutine, run, self, error)) {
        free(self);
        return NULL;
    }
    return self;
}

// No xz header is offered until it can be read in full. Returns the window that the offer needs.
static uint64_t offer_bytes(struct unarchiver *self) {
    struct span bytes = queue_span(&self->packed->bytes);
    bool is_xz = self->kind->filter == ARCHIVE_FILTER_XZ;
    size_t size =
        bytes.size - (is_xz && !self->packed->is_whole ? MIN(bytes.size, XZ_LONGEST_HEADERS) : 0);
    bool is_new = size != self->offered_size;
    self->offered_size = size;
    return is_xz && is_new ? xz_dictionary_size(bytes) : self->kind->window_size;
}

static enum flow step_archive(void *state, struct packed *packed, struct queue *out,
                              struct error *error) {
    struct unarchiver *self = state;
    self->packed = packed;
    uint64_t window_size = offer_bytes(self);
    if (window_size > packed->window_size) {
        packed->window_size = window_size;
        return FLOW_MORE;
    }
    if (self->text.size == 0 || !out) {
        self->text.size = 0;
        coroutine_resume(&self->coroutine);
    }
    if (out && self->text.size > 0) {
        self->text = span_after(self->text, queue_add(out, self->text));
    }
    if (self->flow == FLOW_FAILED) {
        *error = self->failure;
    }
    return self->flow;
}

static void close_archive(void *state) {
    coroutine_stop(&((struct unarchiver *)state)->coroutine);
    free(state);
}

const struct unpacker LIBARCHIVE_UNPACKER = {open_archive, step_archive, close_archive};

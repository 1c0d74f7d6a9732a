#include "input/archive.h"

#include "base/memory.h"
#include "base/span.h"

#include <archive.h>
#include <archive_entry.h>
#include <dlfcn.h>
#include <errno.h>
#include <locale.h>
#include <pthread.h>
#include <semaphore.h>
#include <stdint.h>
#include <stdlib.h>
#include <sys/param.h>

// Lets a function that can only block, such as a library's read loop, pause instead. It has a
// thread of its own but takes turns with its owner, so they share data without locks.

struct coroutine {
    void (*run)(void *context);
    void *context;
    pthread_t thread;
    sem_t own_turn;
    sem_t owners_turn;
    bool is_stopping;
    bool has_returned;
};

static void await_turn(sem_t *turn) {
    while (sem_wait(turn) != 0 && errno == EINTR) {
    }
}

static void *run_in_turn(void *argument) {
    struct coroutine *coroutine = argument;
    await_turn(&coroutine->own_turn);
    if (!coroutine->is_stopping) {
        coroutine->run(coroutine->context);
    }
    coroutine->has_returned = true;
    sem_post(&coroutine->owners_turn);
    return NULL;
}

// `run` begins at the first resume. The coroutine must not move until it is stopped.
static bool coroutine_start(struct coroutine *coroutine, void (*run)(void *), void *context,
                            struct error *error) {
    *coroutine = (struct coroutine){.run = run, .context = context};
    sem_init(&coroutine->own_turn, 0, 0);
    sem_init(&coroutine->owners_turn, 0, 0);
    errno = pthread_create(&coroutine->thread, NULL, run_in_turn, coroutine);
    return errno == 0 || fail_errno(error, "cannot start a thread");
}

// Returns when the function has paused or returned.
static void coroutine_resume(struct coroutine *coroutine) {
    if (!coroutine->has_returned) {
        sem_post(&coroutine->own_turn);
        await_turn(&coroutine->owners_turn);
    }
}

// Called by the function, which must return soon once this gives false.
static bool coroutine_pause(struct coroutine *coroutine) {
    if (!coroutine->is_stopping) {
        sem_post(&coroutine->owners_turn);
        await_turn(&coroutine->own_turn);
    }
    return !coroutine->is_stopping;
}

static void coroutine_stop(struct coroutine *coroutine) {
    coroutine->is_stopping = true;
    coroutine_resume(coroutine);
    pthread_join(coroutine->thread, NULL);
    sem_destroy(&coroutine->own_turn);
    sem_destroy(&coroutine->owners_turn);
}

// libarchive, loaded when a file first needs it: linking it would add 3 ms to every start.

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

struct libarchive {
#define DECLARE(name) __typeof__(archive_##name) *(name);
    LIBARCHIVE_FUNCTIONS(DECLARE)
#undef DECLARE
};

#define LIBRARY_NAME "libarchive.so.13"

static bool find_functions(void *library, struct libarchive *functions) {
    bool has_all = true;
#define FIND(name) has_all = has_all && (functions->name = dlsym(library, "archive_" #name));
    LIBARCHIVE_FUNCTIONS(FIND)
#undef FIND
    return has_all;
}

// NULL on failure. The library stays loaded.
static const struct libarchive *libarchive_load(struct error *error) {
    static struct libarchive functions;
    static bool is_loaded;
    if (!is_loaded) {
        void *library = dlopen(LIBRARY_NAME, RTLD_LAZY);
        if (!library || !find_functions(library, &functions)) {
            fail(error, "xz, bzip2, lz4, zip and tar need libarchive: %s", dlerror());
            return NULL;
        }
        is_loaded = true;
    }
    return &functions;
}

// How much memory xz data will ask for. libarchive neither tells nor limits it.

// The header of a stream, and the longest header of its first block.
#define XZ_LONGEST_HEADERS (12 + 1024)

// See "The .xz File Format", sections 2.1.1, 3.1 and 5.3.1.

#define STREAM_MAGIC "\3757zXZ"
#define STREAM_HEADER_SIZE 12
#define LZMA2_FILTER 0x21

// The filters end with LZMA2: its id, the size 1, and the dictionary's size in one byte. Only zeros
// stand between that and the header's checksum.
static uint64_t dictionary_of_block(struct span block) {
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
         (stream = memmem(bytes.data, bytes.size, STREAM_MAGIC, sizeof STREAM_MAGIC));) {
        bytes =
            span_after(bytes, MIN((size_t)(stream - bytes.data) + STREAM_HEADER_SIZE, bytes.size));
        largest = MAX(largest, dictionary_of_block(bytes));
    }
    return largest;
}

// xz, bzip2, lz4, zip and tar, through libarchive. Its reads can only block, so they run in a
// coroutine, which pauses whenever it has something to tell or needs bytes.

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

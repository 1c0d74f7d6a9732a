#include "input/reader.h"

#include "base/file.h"
#include "input/formats.h"
#include "input/hints.h"
#include "input/unpack.h"

#include <fcntl.h>
#include <sys/stat.h>
#include <unistd.h>

// Past this, the origin of a record in an archive names only the archive.
#define MEMBER_NAMES_CAPACITY (2 * MIB)

struct reader {
    struct reader_options options;
    struct records records;
    const char *file_name;
    struct buffer member_names; // for origins; never moves
    size_t names_memory;
};

struct reader *reader_open(const struct reader_options *options, struct chunk *chunk) {
    struct reader *reader = allocate(1, sizeof *reader);
    reader->options = *options;
    if (options->path_count == 0) {
        static const char *const standard_input[] = {"-"};
        reader->options.paths = standard_input;
        reader->options.path_count = 1;
    }
    records_init(&reader->records, &reader->options, chunk);
    return reader;
}

void reader_close(struct reader *reader) {
    records_free(&reader->records);
    buffer_free(&reader->member_names);
    free(reader);
}

static const char *name_of(const char *path) {
    return strcmp(path, "-") == 0 ? "standard input" : path;
}

// -1 unless it is a regular file.
static int64_t size_of(const char *path) {
    struct stat status;
    int result = strcmp(path, "-") == 0 ? fstat(STDIN_FILENO, &status) : stat(path, &status);
    return result == 0 && S_ISREG(status.st_mode) ? status.st_size : -1;
}

// An origin outlives the name that unpack.h gives.
static const char *lasting_name(struct reader *reader, const char *name) {
    size_t size = strlen(name) + 1;
    struct buffer *names = &reader->member_names;
    if (name == reader->file_name || names->size + size > MEMBER_NAMES_CAPACITY) {
        return reader->file_name;
    }
    intake_hold(&reader->records.intake, &reader->names_memory, MEMBER_NAMES_CAPACITY);
    buffer_reserve(names, MEMBER_NAMES_CAPACITY - names->size);
    return memcpy(buffer_extend(names, size), name, size);
}

static void read_text(void *context, struct stream *text, const char *name) {
    static const struct record_format *const formats[] = {
        [KEY_WHOLE_RECORD] = &LINE_FORMAT, [KEY_FIELD] = &LINE_FORMAT,   [KEY_COLUMN] = &CSV_FORMAT,
        [KEY_JSON] = &JSON_FORMAT,         [KEY_SITEMAP] = &FEED_FORMAT,
    };
    struct reader *reader = context;
    records_read(&reader->records, formats[reader->options.key.source], text,
                 reader->options.wants_origins ? lasting_name(reader, name) : name);
}

static void read_files(struct reader *reader) {
    const struct reader_options *options = &reader->options;
    struct records *records = &reader->records;
    records->total_size = 0;
    for (size_t i = 0; i < options->path_count && records->total_size >= 0; i++) {
        int64_t size = size_of(options->paths[i]);
        records->total_size = size < 0 ? -1 : records->total_size + size;
    }
    for (size_t i = 0; i < options->path_count && !records->intake.is_stopped; i++) {
        struct stream file;
        stream_open_file(&file, &records->intake, options->paths[i]);
        reader->file_name = name_of(options->paths[i]);
        unpack(&file, reader->file_name, read_text, reader);
        records->done_size += file.dropped + file.end - 1;
        stream_close(&file);
    }
}

struct literals {
    struct stream text;
    struct span rest;
};

static enum flow add_literals(struct stream *text) {
    struct literals *literals = (struct literals *)text;
    literals->rest = stream_add(text, literals->rest);
    return literals->rest.size > 0 ? FLOW_MORE : FLOW_END;
}

static void read_literals(struct reader *reader) {
    const struct reader_options *options = &reader->options;
    struct buffer lines = {0};
    for (size_t i = 0; i < options->literal_count; i++) {
        buffer_append(&lines, options->literals[i], strlen(options->literals[i]));
        buffer_append(&lines, options->null_terminated ? "\0" : "\n", 1);
    }
    struct literals literals = {.rest = buffer_span(&lines)};
    stream_open(&literals.text, &reader->records.intake, NULL, add_literals);
    stream_refill(&literals.text);
    reader->file_name = "arguments";
    read_text(reader, &literals.text, reader->file_name);
    stream_close(&literals.text);
    buffer_free(&lines);
}

bool reader_run(struct reader *reader, struct error *error) {
    struct records *records = &reader->records;
    if (reader->options.literal_count > 0) {
        read_literals(reader);
    } else {
        read_files(reader);
    }
    if (records->has_normalized && !records->has_met_scheme &&
        !(records->normalizer.rules & (NORMAL_BARE | NORMAL_SITE))) {
        records_hint(records, HINT_BARE);
    }
    return rejects_flush(&records->rejects, error);
}

bool reader_take_arrived(struct reader *reader) {
    return records_take_arrived(&reader->records);
}

// Spooling

struct spool {
    const struct observer *observer;
    struct error *error;
    int fd;
    bool is_good;
};

static bool pause_spool(void *context, int fd, size_t memory) {
    (void)memory;
    struct spool *spool = context;
    poll(&(struct pollfd){fd, POLLIN, 0}, 1, fd >= 0 ? 50 : 0);
    return spool->is_good = spool->is_good && observer_check(spool->observer, spool->error);
}

static void spool_text(void *context, struct stream *text, const char *name) {
    struct spool *spool = context;
    bool is_usable = text->flow != FLOW_FAILED && text->fd >= 0 &&
                     lseek(text->fd, 0, SEEK_CUR) == (off_t)stream_span(text).size;
    if (spool->fd < 0) {
        spool->fd = is_usable ? fcntl(text->fd, F_DUPFD_CLOEXEC, 0) : open_scratch_file();
    }
    for (bool has_more = !is_usable || spool->fd < 0; spool->is_good && has_more;) {
        struct span bytes = stream_span(text);
        spool->is_good = (spool->fd >= 0 && write_all(spool->fd, bytes.data, bytes.size)) ||
                         fail_errno(spool->error, "cannot copy %s into $TMPDIR", name);
        text->start = text->end;
        has_more = stream_refill(text);
    }
    if (spool->is_good && text->flow == FLOW_FAILED) {
        spool->is_good = fail(spool->error, "%s: %s", name, text->error.message);
    }
}

int reader_spool(const char *path, const struct observer *observer, struct error *error) {
    struct spool spool = {observer, error, -1, true};
    struct reader_options options = {.raw = true, .context = &spool, .pause = pause_spool};
    struct intake intake = {.options = &options};
    struct stream file;
    stream_open_file(&file, &intake, path);
    unpack(&file, name_of(path), spool_text, &spool);
    stream_close(&file);
    if (spool.is_good && lseek(spool.fd, 0, SEEK_SET) == 0) {
        return spool.fd;
    }
    if (spool.is_good) {
        fail(error, "%s: the archive is empty", name_of(path));
    }
    close(spool.fd);
    return -1;
}

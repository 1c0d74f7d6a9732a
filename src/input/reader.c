// Bytes pass through these stages, none of which ever waits:
//
//   a file -> unpack.h, unless it is plain text -> framer.h -> a record format -> records.h
//
// A file holds one text, or several if it is an archive. A file or member that cannot be read is a
// text whose stream has failed, so all such errors are reported in one place.
#include "input/reader.h"

#include "input/records.h"
#include "input/unpack.h"

#include <errno.h>
#include <fcntl.h>
#include <poll.h>
#include <sys/stat.h>
#include <unistd.h>

// Past this, the origin of a record in an archive names only the archive.
#define MEMBER_NAMES_CAPACITY (2 * MIB)

// The file's queue, and the buffer of rejects.
#define FIXED_MEMORY (512 * KIB)

struct reader {
    struct reader_options options;
    size_t next_path;
    int64_t total_size; // of all files; -1 unless all are regular
    uint64_t read_size; // from all files so far
    size_t announced_memory;
    struct buffer member_names; // for origins; never moves

    // The present file. Literals are the lines of a file that has been read already.
    const char *file_name; // NULL between files
    int fd;                // -1 if none is open
    struct stream file;
    struct unpack *unpack; // NULL for plain text

    // The present text.
    struct stream *text; // NULL between texts
    struct records records;
};

// The next chunk will tell of all that is held once the framer has this capacity.
static void announce_memory(struct reader *reader, size_t text_capacity) {
    size_t memory = FIXED_MEMORY + records_memory(&reader->records, text_capacity) +
                    (reader->unpack ? reader->unpack->memory : 0) + reader->member_names.capacity;
    if (memory > MAX(reader->announced_memory, READER_BASE_MEMORY)) {
        reader->announced_memory = memory;
    }
}

// Files

static bool is_standard_input(const char *path) {
    return strcmp(path, "-") == 0;
}

static int64_t total_size_of(const struct reader_options *options) {
    int64_t total = 0;
    for (size_t i = 0; i < options->path_count; i++) {
        const char *path = options->paths[i];
        struct stat status;
        int result = is_standard_input(path) ? fstat(STDIN_FILENO, &status) : stat(path, &status);
        if (result != 0 || !S_ISREG(status.st_mode)) {
            return -1;
        }
        total += status.st_size;
    }
    return options->path_count > 0 ? total : -1;
}

static void fail_file(struct reader *reader) {
    fail(&reader->file.error, "%s", strerror(errno));
    reader->file.flow = FLOW_FAILED;
}

static void open_file(struct reader *reader, const char *path) {
    // Other processes share the flags of standard input, so it is left blocking.
    reader->fd = is_standard_input(path) ? STDIN_FILENO
                                         : open(path, O_RDONLY | O_NONBLOCK | O_NOCTTY | O_CLOEXEC);
    reader->file_name = is_standard_input(path) ? "standard input" : path;
    stream_restart(&reader->file);
    if (reader->fd < 0) {
        fail_file(reader);
        return;
    }
    // A larger pipe lets the writer run ahead, and saves switches between the two processes.
    int pipe_size = fcntl(reader->fd, F_GETPIPE_SZ);
    if (pipe_size > 0 && pipe_size < (int)FLOW_STEP) {
        fcntl(reader->fd, F_SETPIPE_SZ, (int)FLOW_STEP);
    }
}

static void close_file(struct reader *reader) {
    if (reader->unpack) {
        unpack_stop(reader->unpack);
    }
    if (reader->fd > STDIN_FILENO) {
        close(reader->fd);
    }
    reader->unpack = NULL;
    reader->fd = -1;
    reader->file_name = NULL;
}

// False if nothing has come. The poll also keeps a FIFO that has had no writer yet from being read
// as an empty file.
static bool read_file(struct reader *reader, struct queue *out) {
    struct pollfd request = {.fd = reader->fd, .events = POLLIN};
    if (poll(&request, 1, 0) <= 0) {
        return false;
    }
    ssize_t count = read(reader->fd, out->data + out->end, queue_room(out));
    if (count > 0) {
        out->end += (size_t)count;
        reader->read_size += (size_t)count;
    } else if (count == 0) {
        reader->file.flow = FLOW_END;
    } else if (errno == EAGAIN || errno == EINTR) {
        return false;
    } else {
        fail_file(reader);
    }
    return true;
}

// False if it must wait for the file.
static bool advance_unpack(struct reader *reader) {
    if (reader->unpack->needs_bytes && !read_file(reader, &reader->file.bytes)) {
        return false;
    }
    announce_memory(reader, reader->records.framer.text.capacity);
    unpack_go_on(reader->unpack);
    return true;
}

// Texts

// An origin outlives the name that unpack.h gives.
static const char *lasting_name(struct reader *reader, const char *name) {
    size_t size = strlen(name) + 1;
    struct buffer *names = &reader->member_names;
    if (name == reader->file_name || names->size + size > MEMBER_NAMES_CAPACITY) {
        return reader->file_name;
    }
    buffer_reserve(names, MEMBER_NAMES_CAPACITY - names->size);
    return memcpy(buffer_extend(names, size), name, size);
}

static void begin_text(struct reader *reader, struct stream *text, const char *name) {
    struct records *records = &reader->records;
    reader->text = text;
    records->file_name = reader->options.wants_origins ? lasting_name(reader, name) : name;
    records->is_transcoded = reader->unpack && reader->unpack->is_transcoded;
    announce_memory(reader, records->framer.text.capacity);
    records->state = records->format->open ? records->format->open(records) : NULL;
}

// What a long record took is given back, so that it does not add to what the next file takes.
static void end_text(struct reader *reader) {
    struct records *records = &reader->records;
    if (records->state) {
        records->format->close(records->state);
    }
    records->state = NULL;
    reader->text = NULL;
    framer_restart(&records->framer);
    buffer_free(&records->kept);
    normalizer_free(&records->normalizer);
    if (reader->unpack) {
        reader->unpack->text = NULL;
    } else {
        close_file(reader);
    }
}

// Takes one step towards the file's next text. False if it must wait for the file.
static bool seek_text(struct reader *reader) {
    struct stream *file = &reader->file;
    struct unpack *unpack = reader->unpack;
    if (unpack && unpack->text) {
        begin_text(reader, unpack->text, unpack->name);
        return true;
    }
    if (unpack && unpack->is_done) {
        close_file(reader);
        return true;
    }
    if (unpack) {
        return advance_unpack(reader);
    }
    const struct file_kind *kind =
        file_kind_of(queue_span(&file->bytes), flow_is_over(file->flow), &reader->options);
    if (!kind) {
        return read_file(reader, &file->bytes);
    }
    if (kind->packing == PACKING_NONE) {
        begin_text(reader, file, reader->file_name);
        return true;
    }
    reader->unpack = unpack_start(file, reader->file_name, &reader->options, &file->error);
    if (!reader->unpack) {
        stream_restart(file);
        file->flow = FLOW_FAILED;
    }
    return true;
}

static enum flow add_text(struct reader *reader) {
    struct framer *framer = &reader->records.framer;
    announce_memory(reader, framer_capacity_needed(framer));
    framer_make_room(framer);
    struct stream *text = reader->text;
    if (queue_move(&framer->text, &text->bytes) == 0) {
        if (flow_is_over(text->flow)) {
            return text->flow;
        }
        // Plain text goes straight from its file to the framer.
        if (reader->unpack ? !advance_unpack(reader) : !read_file(reader, &framer->text)) {
            return FLOW_WAIT;
        }
    }
    records_check_document(&reader->records);
    return FLOW_MORE;
}

// False if it must wait for the file. Text is added only while the chunk has no records, which
// point into it.
static bool advance_text(struct reader *reader) {
    struct framer *framer = &reader->records.framer;
    enum records_status status = records_take(&reader->records);
    if (status == RECORDS_NEED_TEXT && !flow_is_over(framer->flow)) {
        framer->flow = add_text(reader);
        if (framer->flow != FLOW_WAIT) {
            return true;
        }
        // A format may put work off for as long as text keeps coming.
        status = records_take(&reader->records);
        if (status == RECORDS_NEED_TEXT) {
            return false;
        }
    }
    if (status == RECORDS_NEED_TEXT && framer->flow == FLOW_FAILED) {
        records_report(&reader->records, 0, reader->text->error.message);
    }
    if (status != RECORDS_MORE) {
        end_text(reader);
    }
    return true;
}

// The reader as a whole

static void begin_literals(struct reader *reader) {
    const struct reader_options *options = &reader->options;
    struct buffer lines = {0};
    for (size_t i = 0; i < options->literal_count; i++) {
        buffer_append(&lines, options->literals[i], strlen(options->literals[i]));
        buffer_append(&lines, options->null_terminated ? "\0" : "\n", 1);
    }
    reader->file.bytes = (struct queue){lines.data, .end = lines.size, .capacity = lines.capacity};
    reader->file.flow = FLOW_END;
    reader->file_name = "arguments";
    begin_text(reader, &reader->file, reader->file_name);
}

struct reader *reader_open(const struct reader_options *options) {
    struct reader *reader = allocate(1, sizeof *reader);
    reader->options = *options;
    reader->fd = -1;
    records_init(&reader->records, &reader->options);
    if (options->literal_count > 0) {
        reader->options.path_count = 0;
        begin_literals(reader);
    } else {
        static const char *const standard_input[] = {"-"};
        reader->options.paths = options->path_count > 0 ? options->paths : standard_input;
        reader->options.path_count = MAX(options->path_count, 1);
        reader->file.bytes = queue_new(FLOW_STEP);
    }
    reader->total_size = total_size_of(&reader->options);
    return reader;
}

void reader_close(struct reader *reader) {
    end_text(reader);
    close_file(reader);
    records_free(&reader->records);
    buffer_free(&reader->member_names);
    free(reader->file.bytes.data);
    free(reader);
}

static bool is_done(const struct reader *reader) {
    return !reader->file_name && reader->next_path == reader->options.path_count;
}

static double progress_of(const struct reader *reader) {
    if (reader->total_size < 0) {
        return -1;
    }
    bool has_all = is_done(reader) || reader->read_size >= (uint64_t)reader->total_size;
    return has_all ? 1 : (double)reader->read_size / (double)reader->total_size;
}

static void check_schemes(struct records *records) {
    if (records->has_normalized && !records->has_met_scheme &&
        !(records->normalizer.rules & NORMAL_BARE)) {
        records_advise(
            records,
            "no URL has a scheme such as https://, so none was normalized; the rule bare does "
            "that, in a filter made with --normalize=default,bare");
    }
    records->has_normalized = false; // so that the hint is given once
}

enum reader_status reader_next(struct reader *reader, struct chunk *chunk, struct error *error) {
    chunk->count = chunk->blank_count = chunk->skipped_count = chunk->error_count = 0;
    reader->records.chunk = chunk;
    enum reader_status status = READER_MORE;
    if (is_done(reader)) {
        check_schemes(&reader->records);
        status = READER_END;
    } else if (!reader->file_name) {
        open_file(reader, reader->options.paths[reader->next_path++]);
    } else if (reader->text ? !advance_text(reader) : !seek_text(reader)) {
        status = READER_IDLE;
    }
    bool prints_header = reader->options.text == TEXT_WHOLE;
    chunk->header = prints_header ? buffer_span(&reader->records.header) : span_of("");
    chunk->progress = progress_of(reader);
    chunk->memory = reader->announced_memory;
    chunk->fd = reader->fd;
    return rejects_flush(&reader->records.rejects, error) ? status : READER_FAILED;
}

#include "input/site_lists.h"

#include "input/reader.h"
#include "key/text.h"

#include <inttypes.h>
#include <poll.h>
#include <sys/stat.h>

struct loading {
    struct site_choice *choice;
    enum site_list list;
    size_t most_memory;
    struct error *error;
    bool has_failed;
};

// A list that is read in part would pass what it should stop, so any error ends the loading.
static void keep_first_error(void *context, const char *message) {
    struct loading *loading = context;
    if (!loading->has_failed) {
        loading->has_failed = !fail(loading->error, "%s", message);
    }
}

static bool add_lines(struct loading *loading, const struct chunk *chunk) {
    for (size_t i = 0; i < chunk->count; i++) {
        struct error cause;
        bool is_added =
            site_choice_add_line(loading->choice, loading->list, chunk->records[i].text, &cause);
        if (is_added && site_choice_memory(loading->choice) > loading->most_memory) {
            is_added = fail(&cause, "the lists of sites need a larger --memory; give them 20M for "
                                    "each million names");
        }
        if (!is_added) {
            return fail(loading->error, "%s:%" PRIu64 ": %s", chunk->origins[i].file_name,
                        chunk->origins[i].line, cause.message);
        }
    }
    return true;
}

static bool load_file(struct loading *loading, const char *path) {
    struct reader *reader = reader_open(&(struct reader_options){.paths = &path,
                                                                 .path_count = 1,
                                                                 .wants_origins = true,
                                                                 .context = loading,
                                                                 .report = keep_first_error});
    struct chunk *chunk = allocate(1, sizeof *chunk);
    bool is_good = true;
    for (enum reader_status status = READER_MORE; is_good && status != READER_END;) {
        status = reader_next(reader, chunk, loading->error);
        is_good = status != READER_FAILED && !loading->has_failed && add_lines(loading, chunk);
        if (is_good && status == READER_IDLE) {
            poll(&(struct pollfd){.fd = chunk->fd, .events = POLLIN}, 1, -1);
        }
    }
    free(chunk);
    reader_close(reader);
    return is_good;
}

bool site_list_load(struct site_choice *choice, enum site_list list, const char *argument,
                    size_t most_memory, struct error *error) {
    choice->has_wanted_list |= list == SITES_WANTED;
    if (strcmp(argument, "@-") == 0) {
        return fail(error, "standard input is for the URLs; name a file after the @");
    }
    if (argument[0] == '@') {
        return load_file(&(struct loading){choice, list, most_memory, error, false}, argument + 1);
    }
    // Taken for a site, a blocklist's name would let everything pass.
    struct stat file;
    if (stat(argument, &file) == 0 && S_ISREG(file.st_mode)) {
        return fail(error, "'%s' is a file; write @%s to read it, or .%s if you mean a site",
                    argument, argument, argument);
    }
    for (struct span rest = span_of(argument), name; next_item(&rest, ',', &name);) {
        if (!site_choice_add_name(choice, list, trim(name), error)) {
            return false;
        }
    }
    return true;
}

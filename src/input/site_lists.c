#include "input/site_lists.h"

#include "base/signals.h"
#include "input/reader.h"
#include "key/text.h"

#include <inttypes.h>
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

static bool add_lines(void *context, struct chunk *chunk) {
    struct loading *loading = context;
    for (size_t i = 0; i < chunk->count && !loading->has_failed; i++) {
        struct error cause;
        bool is_added =
            site_choice_add_line(loading->choice, loading->list, chunk->records[i].text, &cause);
        if (is_added && site_choice_memory(loading->choice) > loading->most_memory) {
            is_added = fail(&cause, "the lists of sites need a larger --memory; give them 20M for "
                                    "each million names");
        }
        loading->has_failed =
            !is_added && !fail(loading->error, "%s:%" PRIu64 ": %s", chunk->origins[i].file_name,
                               chunk->origins[i].line, cause.message);
    }
    return !loading->has_failed;
}

static bool await_list(void *context, int fd, size_t memory) {
    (void)memory;
    struct loading *loading = context;
    signals_wait(&(struct pollfd){fd, POLLIN, 0}, fd >= 0 && !signals_stop() ? INT64_MAX : 0);
    loading->has_failed |=
        signals_stop() && !fail_as(loading->error, ERROR_INTERRUPTED, "interrupted");
    return !loading->has_failed;
}

static bool load_file(struct loading *loading, const char *path) {
    struct chunk *chunk = allocate(1, sizeof *chunk);
    struct reader_options options = {.paths = &path,
                                     .path_count = 1,
                                     .wants_origins = true,
                                     .context = loading,
                                     .report = keep_first_error,
                                     .take = add_lines,
                                     .pause = await_list};
    struct reader *reader = reader_open(&options, chunk);
    bool is_good = reader_run(reader, loading->error) && !loading->has_failed;
    reader_close(reader);
    free(chunk);
    return is_good;
}

// None of the endings is a top-level domain.
static bool is_file_name(const char *word) {
    const char *dot = word[0] == '.' ? NULL : strrchr(word, '.');
    struct span endings = span_of("txt csv tsv json lst list conf dat hosts gz xz zst bz2 lz4");
    for (struct span ending; dot && next_item(&endings, ' ', &ending);) {
        if (equal_ignoring_case(span_of(dot + 1), ending)) {
            return true;
        }
    }
    struct stat file;
    return stat(word, &file) == 0 && !S_ISDIR(file.st_mode);
}

bool site_list_load(struct site_choice *choice, enum site_list list, const char *argument,
                    size_t most_memory, struct error *error) {
    choice->has_wanted_list |= list == SITES_WANTED;
    if (strcmp(argument, "@-") == 0) {
        return fail(error, "standard input is for the URLs; name a file after the @");
    }
    // A blocklist that is empty, or whose name is taken for a site, would let everything pass.
    if (argument[0] == '@') {
        size_t memory = site_choice_memory(choice);
        return load_file(&(struct loading){choice, list, most_memory, error, false},
                         argument + 1) &&
               (list == SITES_WANTED || site_choice_memory(choice) > memory ||
                fail(error, "%s names no site", argument + 1));
    }
    if (is_file_name(argument)) {
        return fail(error, "'%s' is a file's name; write @%s to read it, or .%s if you mean a site",
                    argument, argument, argument);
    }
    for (struct span rest = span_of(argument), name; next_item(&rest, ',', &name);) {
        if (!site_choice_add_name(choice, list, trim(name), error)) {
            return false;
        }
    }
    return true;
}

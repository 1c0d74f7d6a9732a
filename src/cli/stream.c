#include "cli/stream.h"

#include "cli/files.h"
#include "cli/hints.h"
#include "run/run.h"

#include <fnmatch.h>
#include <inttypes.h>

static bool matches(const char *pattern, const char *word) {
    return fnmatch(pattern, word, 0) == 0;
}

// A command that misses its URL can succeed for every line, and then all are remembered. A script
// may rest on that, so it is only warned of; even with -q if a shell is given {}, a sure mistake.
static void warn_of_missed_url(char *const *command, bool is_quiet) {
    bool is_for_shell = false;
    for (char *const *word = command + 1; *word; word++) {
        is_for_shell |= matches("*sh", word[-1]);
        bool is_last = !word[1] || (matches("{}", word[1]) && !word[2]);
        bool reads_arguments = matches("*$[01@*]*", *word) || matches("*${[01@*]*", *word);
        const char *fault = NULL;
        if (matches("*{}*", *word) && !matches("{}", *word) && !reads_arguments) {
            fault = is_for_shell || !is_quiet ? "{} is replaced only as a whole argument" : NULL;
        } else if (is_for_shell && matches("-*c", word[-1]) && is_last && strstr(*word, "$1")) {
            fault = is_quiet ? NULL : "$1 is empty without a word after the script";
        }
        if (fault) {
            report_message("warning: %s; a script gets the URL with: %s", fault,
                           "--exec sh -c 'get \"$1\"' sh");
            return;
        }
    }
}

static bool open_filter(struct session *session, enum task task, struct error *error) {
    const struct options *options = &session->options;
    struct filter *filter = &session->filter;
    enum access access =
        options->must_exist || task == TASK_FORGET ? ACCESS_WRITE : ACCESS_WRITE_OR_CREATE;
    access = task_writes(task) ? access : ACCESS_READ;
    return (task != TASK_FORGET || check_forgetting(&options->requested.settings, error)) &&
           filter_open(filter, &options->requested, access, error) &&
           (filter->exists || (access == ACCESS_READ && !options->must_exist) ||
            fail_missing(filter, error)) &&
           (task != TASK_FORGET || check_forgetting(&filter->settings, error));
}

// A coprocess has told of each error in its reply.
static enum status status_of(const struct run_options *run, const struct counts *counts) {
    uint64_t selected = run->selected == VERDICT_NEW ? counts->new_count : counts->duplicate_count;
    if (counts->error_count > 0 && run->destination != TO_COPROCESS) {
        return STATUS_BAD_INPUT;
    }
    return run->task == TASK_LOOK && selected == 0 ? STATUS_NONE_SELECTED : STATUS_DONE;
}

bool command_stream(struct session *session, struct error *error) {
    struct options *options = &session->options;
    struct run_options *run = &options->run;
    run->input.report = report_problem;
    run->input.hint = options->is_quiet ? NULL : report_hint;
    warn_of_misplaced_input(&run->input);
    if (run->destination == TO_EXEC) {
        warn_of_missed_url(run->command, options->is_quiet);
    }
    if (!prepare_files(options, error) || !open_filter(session, run->task, error)) {
        return false;
    }
    bool lacks_filter = options->verb != VERB_FILTER && !session->filter.exists;
    if (lacks_filter) {
        report_message("%s does not exist", session->filter.store->description);
    }
    bool can_select = !lacks_filter || run->selected == VERDICT_NEW;
    if (can_select && !run_stream(&session->filter, run, &session->counts, error)) {
        return false;
    }
    // The closing counts call them new, which would not tell a user that a URL was misspelt.
    uint64_t unknown = run->task == TASK_FORGET ? session->counts.new_count : 0;
    if (unknown > 0 && options->stats == STATS_TEXT && !options->is_quiet) {
        report_message("%" PRIu64 " %s not known", unknown, unknown == 1 ? "URL was" : "URLs were");
    }
    if (options->verb == VERB_FILTER && !options->is_quiet) {
        hint_at_standard_input(&run->input);
    }
    session->status = status_of(run, &session->counts);
    return true;
}

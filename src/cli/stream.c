#include "cli/stream.h"

#include "cli/files.h"
#include "cli/hints.h"
#include "input/site_lists.h"
#include "run/run.h"

#include <inttypes.h>

static bool load_site_list(struct options *options, enum site_list list, struct error *error) {
    bool is_wanted = list == SITES_WANTED;
    const struct buffer *arguments = is_wanted ? &options->wanted_sites : &options->skipped_sites;
    for (size_t i = 0; i < arguments->size / sizeof(char *); i++) {
        struct error cause;
        if (!site_list_load(&options->sites, list, ((const char **)arguments->data)[i],
                            budget_for_site_lists(options->run.memory), &cause)) {
            return fail_as(error, cause.kind, "%s: %s", is_wanted ? "--sites" : "--skip-sites",
                           cause.message);
        }
    }
    return true;
}

static bool choose_sites(struct options *options, struct error *error) {
    if (!load_site_list(options, SITES_WANTED, error) ||
        !load_site_list(options, SITES_SKIPPED, error)) {
        return false;
    }
    site_choice_seal(&options->sites);
    options->run.input.sites = site_choice_is_on(&options->sites) ? &options->sites : NULL;
    return true;
}

static bool open_filter(struct session *session, struct error *error) {
    const struct options *options = &session->options;
    struct filter *filter = &session->filter;
    enum task task = options->run.task;
    // A blocklist whose name is mistyped must not pass everything.
    bool is_blocklist = options->verb == VERB_CONTAINS && options->run.selected == VERDICT_NEW;
    bool must_exist = options->must_exist || task == TASK_FORGET || is_blocklist;
    enum access access = must_exist ? ACCESS_WRITE : ACCESS_WRITE_OR_CREATE;
    return (task != TASK_FORGET || check_forgetting(&options->requested.settings, error)) &&
           filter_open(filter, &options->requested, task_writes(task) ? access : ACCESS_READ,
                       error) &&
           (filter->exists || (!task_writes(task) && !must_exist) || fail_missing(filter, error)) &&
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
    if (!choose_sites(options, error) || !prepare_files(options, error) ||
        !open_filter(session, error)) {
        return false;
    }
    bool lacks_filter = options->verb != VERB_FILTER && !session->filter.exists;
    if (lacks_filter && !run->is_temporary) {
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

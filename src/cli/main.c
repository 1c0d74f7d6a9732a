// bfdedup prints each URL once, ever. Each folder includes only those above it here:
//
//   base/     spans, buffers, errors, time, signals
//   key/      from a record to the text that is compared: field, column, JSON, normal form
//   input/    from bytes to records: files, archives, encodings, lines, CSV, JSON, XML
//   bloom/    settings, digests, layers, sizing and bit probes; no I/O
//   journal/  records, and their replay into "settled, claimed, forgotten"; no I/O
//   redis/    addresses, transport, TLS, Cluster, Sentinel; knows nothing of filters
//   store/    bytes in Redis or in a local file, and the retry policy (start at store.h)
//   engine/   lookup, claims and folds, for one filter (start at engine.h)
//   filter/   a filter as a whole: open, create, drop, count, copy
//   run/      the pipeline: batches, and where new lines go (start at run.h)
//   cli/      options, commands and reports; the only place that prints messages or exits

#include "base/file.h"
#include "base/memory.h"
#include "base/signals.h"
#include "cli/commands.h"
#include "cli/help.h"
#include "cli/parse.h"
#include "cli/stats_file.h"
#include "run/output.h"

#include <fcntl.h>
#include <malloc.h>
#include <signal.h>
#include <stdio.h>
#include <unistd.h>

static void exit_for_memory(void) {
    static const char message[] = "bfdedup: out of memory\n";
    write_all(STDERR_FILENO, message, sizeof message - 1);
    _exit(STATUS_FAILED);
}

// If one were closed, the filter's file or socket would take its number, and get the output.
static void occupy_standard_streams(void) {
    for (int fd = STDIN_FILENO; fd <= STDERR_FILENO; fd++) {
        if (fcntl(fd, F_GETFD) < 0 && open("/dev/null", fd ? O_RDONLY : O_WRONLY) != fd) {
            _exit(STATUS_FAILED);
        }
    }
}

static void prepare_process(void) {
    occupy_standard_streams();
    memory_on_exhaustion(exit_for_memory);
#ifdef M_MMAP_THRESHOLD
    // Large blocks go back at once, to keep the memory bound; small ones are reused each batch.
    mallopt(M_MMAP_THRESHOLD, 4 * MIB);
    mallopt(M_TRIM_THRESHOLD, 8 * MIB);
#endif
}

static bool run_command(struct session *session, struct error *error) {
    static bool (*const commands[VERB_COUNT])(struct session *, struct error *) = {
        [VERB_CREATE] = command_create, [VERB_INFO] = command_info,
        [VERB_LIST] = command_list,     [VERB_DROP] = command_drop,
        [VERB_EXPORT] = command_export, [VERB_IMPORT] = command_import,
    };
    const struct options *options = &session->options;
    if (options->wants_help) {
        help_print();
        return true;
    }
    if (options->wants_version) {
        puts("bfdedup " BFDEDUP_VERSION);
        return true;
    }
    return (signals_watch() || fail_errno(error, "cannot watch for signals")) &&
           session_begin(session, error) &&
           (is_stream_verb(options->verb) ? command_stream : commands[options->verb])(session,
                                                                                      error);
}

// Some file systems report a failed write only now.
static bool close_output(struct error *error) {
    bool has_failed = ferror(stdout);
    return (fclose(stdout) == 0 && !has_failed) || fail_output(error);
}

static bool run_and_report(struct session *session) {
    const struct options *options = &session->options;
    bool has_counts =
        is_stream_verb(options->verb) && !options->wants_help && !options->wants_version;
    struct error error;
    bool ok = run_command(session, &error);
    if (!ok) {
        session_report_failure(session, &error);
    }
    if ((has_counts && !write_stats_file(options, &session->report.counts, &error)) ||
        (ok && !close_output(&error))) {
        session_report_failure(session, &error);
        ok = false;
    }
    if (has_counts) {
        report_closing_counts(&session->report);
    }
    return ok;
}

int main(int argc, char **argv) {
    prepare_process();
    struct session session = {0};
    struct error error;
    if (!options_parse(argv + (argc > 0), &session.options, &error)) {
        report_message(&session.report, "%s (see 'bfdedup --help')", error.message);
        session_end(&session);
        return STATUS_FAILED;
    }
    report_begin(&session.report, &session.options);
    bool ok = run_and_report(&session);
    session_end(&session);

    if (signals_stop()) {
        signal(signals_stop(), SIG_DFL);
        raise(signals_stop());
    }
    return (int)(ok ? session.status : STATUS_FAILED);
}

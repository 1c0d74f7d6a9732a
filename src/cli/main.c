// bfdedup prints each URL once, ever. Each folder includes only those above it here:
//
//   base/     spans, buffers, errors, time, signals, threads
//   key/      URLs: their parts, their sites and their normal form
//   input/    from bytes to records and their keys: files, archives, lines, CSV, JSON, XML
//   bloom/    settings, digests, heads, sorted runs and when they merge; no I/O
//   journal/  records, and their replay into "settled, claimed, forgotten"; no I/O
//   old/      all that reads formats 1 and 2; no I/O
//   redis/    addresses, transport, TLS, Cluster, Sentinel; knows nothing of filters
//   store/    bytes in Redis or in a local file, and the retry policy (start at store.h)
//   engine/   lookup, claims and folds, for one filter (start at engine.h)
//   filter/   a filter as a whole: open, create, upgrade, count, check, copy, merge
//   run/      the pipeline: batches, and where new lines go (start at run.h)
//   cli/      options, commands and reports; the only place that prints messages or exits
//
// A line goes from cli/stream.c to run/pump.c, which has engine/classify.c claim it in the journal
// (store/redis/journal.c), and then has run/output.c print and settle it. python/ drives the
// binary.

#include "cli/commands.h"

#include "base/signals.h"
#include "cli/files.h"
#include "run/run.h"

#include <fcntl.h>
#include <malloc.h>
#include <signal.h>
#include <stdio.h>
#include <unistd.h>

// A shorter wait after a signal is not worth a message, nor worth cutting short.
#define NOTICEABLE_WAIT (500 * MILLISECOND)

// Advice names the filter, so that pasting it cannot change another. An address may hold a
// password.
static void compose_naming(struct session *session) {
    const struct options *options = &session->options;
    struct buffer *naming = &session->naming;
    buffer_printf(naming, "%s ", options->local ? "--local" : "--key");
    quote_for_shell(naming, options->local ? options->local : options->key);
    buffer_printf(naming, "%s", options->redis && options->has_store_flag ? " --redis ..." : "");
    session->filter.naming = naming->data;
}

// One signal ends any wait, but for the one in which delivered lines are recorded.
static bool may_go_on(void *context) {
    struct session *session = context;
    report_tick();
    int64_t since = signals_deferred_since();
    if (!signals_stop() || !since) {
        return !signals_stop();
    }
    if (!session->retry.failing_since && clock_steady() - since < NOTICEABLE_WAIT) {
        return true;
    }
    if (!signals_must_stop() && !session->has_explained_wait) {
        session->has_explained_wait = true;
        report_message("waiting for the store to note what was printed; "
                       "another signal ends the wait, and those lines may come again");
    }
    return !signals_must_stop();
}

// Sets up the store, without touching it yet.
static bool session_begin(struct session *session, struct error *error) {
    const struct options *options = &session->options;
    if (!signals_watch()) {
        return fail_errno(error, "cannot watch for signals");
    }
    session->observer = (struct observer){report_notice, may_go_on, session};
    session->retry = (struct retry){.timeout = options->timeout, .observer = &session->observer};
    for (const char *line = options->is_quiet ? NULL : options->warnings.data; line && *line;) {
        int size = (int)strcspn(line, "\n");
        report_message("warning: %.*s", size, line);
        line += size + 1;
    }
    if (!options->run.is_temporary) {
        compose_naming(session);
    }
    if (!options->redis) {
        bool writes = task_writes(options->run.task) || options->run.is_temporary;
        session->filter.store = local_store_open(options->local, writes, &session->retry);
        return true;
    }
    const char *password = environment_value("BFDEDUP_PASSWORD");
    struct redis_options redis = {
        .url = options->redis,
        .password = password ? password : environment_value("REDISCLI_AUTH"),
        .sentinel_password = environment_value("BFDEDUP_SENTINEL_PASSWORD"),
        .tls = options->tls,
        .replica_count = options->replica_count,
        .wait_policy = {retry_has_expired, &session->retry},
    };
    if (!(session->client = redis_open(&redis, error))) {
        return false;
    }
    session->filter.store = redis_store_open(session->client, options->key, &session->retry);
    return true;
}

static void session_end(struct session *session) {
    store_close(session->filter.store);
    if (session->client) {
        redis_close(session->client);
    }
    buffer_free(&session->naming);
    options_free(&session->options);
}

// Shows a command's failure, with advice where there is some.
static void session_fail(struct session *session, struct error *error) {
    session->status = STATUS_FAILED;
    if (error->kind == ERROR_INTERRUPTED) {
        return;
    }
    if (session->filter.store) {
        filter_explain(&session->filter, error);
    }
    if (session->client && redis_is_absent(session->client)) {
        error_append(error, "; start Redis, name another with --redis, keep the filter in a "
                            "file with --local PATH, or keep none with --temp");
    }
    report_message("%s", error->message);
}

static void exit_for_memory(void) {
    static const char message[] = "bfdedup: out of memory\n";
    write_all(STDERR_FILENO, message, sizeof message - 1);
    _exit(STATUS_FAILED);
}

static void prepare_process(void) {
    // If one were closed, the filter's file or socket would take its number, and get the output.
    for (int fd = STDIN_FILENO; fd <= STDERR_FILENO; fd++) {
        if (fcntl(fd, F_GETFD) < 0 && open("/dev/null", fd ? O_RDONLY : O_WRONLY) != fd) {
            _exit(STATUS_FAILED);
        }
    }
    memory_keep_reserve(exit_for_memory);
#ifdef M_MMAP_THRESHOLD
    // Large blocks go back at once, to keep the memory bound; small ones are reused each batch.
    mallopt(M_MMAP_THRESHOLD, 4 * MIB);
    mallopt(M_TRIM_THRESHOLD, 8 * MIB);
#endif
}

// Some file systems report a failed write only at a close. That of a copy does as well, and leaves
// standard output open for a stats file that leads there.
static bool finish_output(struct error *error) {
    return (fflush(stdout) == 0 && !ferror(stdout) && close(dup(STDOUT_FILENO)) == 0) ||
           fail_output(error);
}

static void run_and_report(struct session *session) {
    struct options *options = &session->options;
    struct error error;
    options->run.idle_interval = report_begin(options, &session->counts);
    if (!session_begin(session, &error) || !command_run(session, &error) ||
        !finish_output(&error)) {
        session_fail(session, &error);
    }
    if (!write_stats_file(session, &error)) {
        session_fail(session, &error);
    }
    if (is_stream_verb(options->verb)) {
        report_closing_counts();
    }
}

int main(int argc, char **argv) {
    prepare_process();
    struct session session = {.counts.taken_share = -1};
    struct error error;
    if (!options_parse(argc, argv, &session.options, &error)) {
        error_append(&error, " (see 'bfdedup --help')");
        session_fail(&session, &error);
    } else if (session.options.wants_help || session.options.wants_version) {
        help_print(&session.options);
        if (!finish_output(&error)) {
            session_fail(&session, &error);
        }
    } else {
        run_and_report(&session);
    }
    session_end(&session);

    if (signals_stop()) {
        signal(signals_stop(), SIG_DFL);
        raise(signals_stop());
    }
    return (int)session.status;
}

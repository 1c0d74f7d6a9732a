#include "run/coprocess.h"

#include "base/signals.h"
#include "run/output.h"
#include "run/requests.h"

#include <errno.h>
#include <unistd.h>

#define READ_SIZE (256 * KIB)
#define MOST_GROUPED_REQUESTS 4096

// Requests with one verb that have arrived in a row are a group, and cost one call of the engine.
// That classifies them in order, so it means the same as serving them one by one.
struct coprocess {
    struct run *run;
    struct output output;
    struct requests requests;
    struct normalizer normalizer;
    size_t longest_request;
    struct buffer forget_refusal; // empty if the filter can forget

    // The program names a claim by its URL. An entry's `block` is the handle.
    struct entries claims;

    enum request_verb verb;
    const char *refusal; // for REQUEST_BAD
    struct work group;
};

// NO_CLAIM if there is none on the URL.
static claim_handle take_claim(struct coprocess *self, uint64_t fingerprint) {
    struct entry *entry = entries_find(&self->claims, fingerprint, 0);
    if (!entry || entry->state != ENTRY_HELD) {
        return NO_CLAIM;
    }
    claim_handle claim = entry->block;
    entry->state = ENTRY_FREE;
    entries_tidy(&self->claims, --self->run->counts->open_count);
    return claim;
}

// A second claim on a URL can only follow a forget or a lapse, which has made the first one void.
static void keep_claim(struct coprocess *self, uint64_t fingerprint, claim_handle claim) {
    engine_release(self->run->engine, &(claim_handle){take_claim(self, fingerprint)}, 1);
    entries_add(&self->claims, (struct entry){fingerprint, claim, .state = ENTRY_HELD});
    self->run->counts->open_count++;
}

static struct span reply_to(void *context, uint32_t line) {
    const struct coprocess *self = context;
    enum verdict verdict = self->group.verdicts[line];
    if (self->verb == REQUEST_BAD) {
        return span_of(self->refusal);
    }
    if (self->verb == REQUEST_DONE || self->verb == REQUEST_RELEASE ||
        self->verb == REQUEST_FORGET) {
        return span_of("ok");
    }
    if (verdict == VERDICT_NO_ROOM) {
        return span_of(
            "error the filter's workers hold as many claims as it can have; end some first");
    }
    bool hides_claims = self->verb != REQUEST_CLAIM && verdict != VERDICT_NEW;
    return span_of(verdict_name(hides_claims ? VERDICT_SEEN : verdict));
}

// Those before *end have their replies, after a failure too.
static bool reply_up_to(struct coprocess *self, uint32_t *end, struct error *error) {
    struct printing printing = {
        .work = &self->group, .end = self->group.count, .text_of = reply_to, .context = self};
    bool ok = true;
    while (ok && printing.line < printing.end) {
        ok = output_step(&self->output, &printing, error);
    }
    *end = printing.line;
    return ok;
}

static bool reply(struct coprocess *self, struct error *error) {
    return reply_up_to(self, &(uint32_t){0}, error);
}

// Counts the refusals and the duplicates, and returns how many are new.
static uint32_t count_verdicts(struct run *run, const struct work *work) {
    uint32_t refused = work_count_verdicts(work, VERDICT_NO_ROOM);
    uint32_t new_count = run_count_duplicates(run, work);
    run->counts->duplicate_count -= refused;
    run_count_errors(run, refused);
    return new_count;
}

// Settles the group's claims, and tells the store. One signal does not cut that short, so that it
// is known what the store has.
static bool remember_group(struct coprocess *self, struct error *error) {
    struct work *work = &self->group;
    engine_settle(self->run->engine, work->claims, work->count);
    memset(work->claims, NO_CLAIM, work->count * sizeof *work->claims);
    signals_defer_stop(true);
    bool ok = run_flush(self->run, error);
    signals_defer_stop(false);
    return ok;
}

// The program will never learn that these were new, so they must be new to the next that asks.
static void take_adds_back(struct coprocess *self, struct work *unanswered) {
    struct error error;
    signals_defer_stop(true);
    if (self->forget_refusal.size == 0 && work_count_verdicts(unanswered, VERDICT_NEW) > 0 &&
        !run_classify(self->run, TASK_FORGET, SCOPE_NEW, unanswered, &error)) {
        run_fail(self->run, &error);
    }
    signals_defer_stop(false);
}

// A URL is remembered before its "new" is written, so that the reply holds for every process.
static bool serve_adds(struct coprocess *self, struct error *error) {
    struct run *run = self->run;
    struct work *work = &self->group;
    if (!run_classify(run, TASK_CLAIM, SCOPE_AT_ONCE, work, error) ||
        !run_confirm(run, work, error) ||
        (work_count_verdicts(work, VERDICT_NEW) > 0 && !remember_group(self, error))) {
        return false;
    }
    uint32_t end;
    bool ok = reply_up_to(self, &end, error);
    struct work answered = work_slice(work, 0, end);
    struct work unanswered = work_slice(work, end, work->count);
    run->counts->new_count += count_verdicts(run, &answered);
    take_adds_back(self, &unanswered);
    return ok;
}

// A claim is counted when it is done.
static bool serve_claims(struct coprocess *self, struct error *error) {
    struct work *work = &self->group;
    if (!run_classify(self->run, TASK_CLAIM, SCOPE_AT_ONCE, work, error) || !reply(self, error)) {
        return false;
    }
    for (uint32_t line = 0; line < work->count; line++) {
        if (work->claims[line] != NO_CLAIM) {
            keep_claim(self, work->digests[line].fingerprint, work->claims[line]);
        }
    }
    count_verdicts(self->run, work);
    return true;
}

static bool serve_ends(struct coprocess *self, struct error *error) {
    struct work *work = &self->group;
    if (self->verb == REQUEST_DONE) {
        self->run->counts->new_count += work->count;
        return remember_group(self, error) && reply(self, error);
    }
    engine_release(self->run->engine, work->claims, work->count);
    memset(work->claims, NO_CLAIM, work->count * sizeof *work->claims);
    return run_flush(self->run, error) && reply(self, error);
}

static bool serve_unclaimed(struct coprocess *self, enum task task, struct error *error) {
    struct run *run = self->run;
    if (!run_classify(run, task, SCOPE_ALL, &self->group, error)) {
        return false;
    }
    run->counts->new_count += run_count_duplicates(run, &self->group);
    return (task == TASK_LOOK || run_flush(run, error)) && reply(self, error);
}

static bool serve_verb(struct coprocess *self, struct error *error) {
    switch (self->verb) {
    case REQUEST_HAS:
        return serve_unclaimed(self, TASK_LOOK, error);
    case REQUEST_FORGET:
        return serve_unclaimed(self, TASK_FORGET, error);
    case REQUEST_ADD:
        return serve_adds(self, error);
    case REQUEST_CLAIM:
        return serve_claims(self, error);
    case REQUEST_DONE:
    case REQUEST_RELEASE:
        return serve_ends(self, error);
    default:
        run_count_errors(self->run, self->group.count);
        return reply(self, error);
    }
}

static bool serve_group(struct coprocess *self, struct error *error) {
    bool ok = self->group.count == 0 || (serve_verb(self, error) && run_tick(self->run, error));
    self->group.count = 0;
    return ok;
}

static void share_memory(struct coprocess *self) {
    size_t request_size = MAX(self->longest_request, self->requests.bytes.size + READ_SIZE);
    self->longest_request = request_size;
    size_t memory = request_size + normalizer_memory(&self->normalizer, request_size) +
                    entries_memory(&self->claims);
    run_share_memory(self->run, (struct demands){.other_memory = memory,
                                                 .most_lines = MOST_GROUPED_REQUESTS,
                                                 .holds_claims = true});
}

// Serves the group first, unless the request can join it.
static bool begin_group(struct coprocess *self, enum request_verb verb, const char *refusal,
                        struct error *error) {
    size_t count = self->group.count;
    bool joins =
        verb == self->verb && refusal == self->refusal && count < MOST_GROUPED_REQUESTS &&
        (verb != REQUEST_CLAIM || self->run->counts->open_count + count < MOST_HELD_CLAIMS);
    bool ok = joins || serve_group(self, error);
    self->verb = verb;
    self->refusal = refusal;
    return ok;
}

static bool refuse(struct coprocess *self, const char *refusal, struct error *error) {
    if (!begin_group(self, REQUEST_BAD, refusal, error)) {
        return false;
    }
    self->group.claims[self->group.count++] = NO_CLAIM;
    return true;
}

static bool take_request(struct coprocess *self, const struct request *request,
                         struct error *error) {
    enum request_verb verb = request->verb;
    if (verb == REQUEST_BAD) {
        return refuse(self, request->reply, error);
    }
    if (verb == REQUEST_FORGET && self->forget_refusal.size > 0) {
        return refuse(self, self->forget_refusal.data, error);
    }
    if (!begin_group(self, verb, NULL, error)) {
        return false;
    }
    if (verb == REQUEST_CLAIM && self->run->counts->open_count == MOST_HELD_CLAIMS) {
        return refuse(self, "error a million claims are open; end some with done or release",
                      error);
    }
    struct work *work = &self->group;
    uint32_t line = work->count;
    work_add(work, self->run->settings, normalize(&self->normalizer, request->url));
    if (verb == REQUEST_DONE || verb == REQUEST_RELEASE) {
        work->claims[line] = take_claim(self, work->digests[line].fingerprint);
        if (work->claims[line] == NO_CLAIM) {
            work->count--;
            return refuse(self, "error this process has no claim on the URL", error);
        }
    }
    return true;
}

static bool read_requests(struct coprocess *self, struct error *error) {
    struct pollfd input = {STDIN_FILENO, POLLIN, 0};
    if (!run_wait(self->run, &input, INT64_MAX, error)) {
        return false;
    }
    if (!input.revents) {
        return true;
    }
    share_memory(self);
    ssize_t size = read(STDIN_FILENO, requests_room(&self->requests, READ_SIZE), READ_SIZE);
    if (size < 0) {
        return errno == EINTR || errno == EAGAIN || fail_errno(error, "cannot read requests");
    }
    requests_add(&self->requests, (size_t)size);
    return true;
}

static bool serve(struct coprocess *self, struct error *error) {
    bool ok = true;
    while (ok && !self->requests.is_input_over) {
        ok = read_requests(self, error);
        for (struct request request; ok && requests_next(&self->requests, &request);) {
            ok = take_request(self, &request, error);
        }
        ok = ok && serve_group(self, error);
    }
    return ok;
}

void coprocess_serve(struct run *run) {
    const struct settings *settings = run->settings;
    const struct reader_options *input = &run->options->input;
    bool is_exact = input->raw || input->null_terminated;
    struct coprocess self = {
        .run = run,
        .requests = {.terminator = run_terminator(run->options),
                     .trims = !is_exact,
                     .max_size = RECORD_MAX_SIZE},
        .normalizer = {.rules = settings->normal_form, .ignored_params = settings->ignored_params},
        .group = work_new(settings, MOST_GROUPED_REQUESTS),
    };
    output_open(&self.output, run, STDOUT_FILENO);
    struct error error;
    if (!check_forgetting(settings, &error)) {
        buffer_printf(&self.forget_refusal, "error %s", error.message);
    }
    if (!serve(&self, &error)) {
        run_fail(run, &error);
    }
    output_close(&self.output);
    buffer_free(&self.requests.bytes);
    buffer_free(&self.forget_refusal);
    normalizer_free(&self.normalizer);
    entries_free(&self.claims);
    work_free(&self.group);
}

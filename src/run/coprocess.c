#include "run/coprocess.h"

#include "key/text.h"
#include "run/digest_set.h"
#include "run/printer.h"

#include <errno.h>
#include <poll.h>
#include <sys/param.h>
#include <unistd.h>

// For the verb, its space, and what trimming takes away.
#define FRAME_SIZE 16

static const char *const VERB_NAMES[REQUEST_BAD] = {
    [REQUEST_HAS] = "has",   [REQUEST_ADD] = "add",         [REQUEST_CLAIM] = "claim",
    [REQUEST_DONE] = "done", [REQUEST_RELEASE] = "release", [REQUEST_FORGET] = "forget",
};

static struct request bad_request(const char *reply) {
    return (struct request){.verb = REQUEST_BAD, .reply = reply};
}

static enum request_verb verb_named(struct span name) {
    enum request_verb verb = 0;
    while (verb < REQUEST_BAD && !span_equal(name, span_of(VERB_NAMES[verb]))) {
        verb++;
    }
    return verb;
}

static struct request parse(const struct requests *requests, struct span line) {
    if (requests->is_too_long || line.size > requests->max_size + FRAME_SIZE) {
        return bad_request("error the request is too long");
    }
    if (trim(line).size == 0) {
        return bad_request("error the request is empty");
    }
    const char *space = span_find(line, ' ');
    enum request_verb verb = verb_named(trim(span_between(line.data, space)));
    if (verb == REQUEST_BAD) {
        return bad_request("error a request is has, add, claim, done, release or forget, "
                           "one space and a URL");
    }
    struct span url = span_between(space + (space < span_end(line)), span_end(line));
    url = requests->trims ? trim(url) : url;
    if (url.size == 0) {
        return bad_request("error the request has no URL");
    }
    return url.size > requests->max_size ? bad_request("error the request is too long")
                                         : (struct request){.verb = verb, .url = url};
}

char *requests_room(struct requests *requests, size_t size) {
    struct buffer *bytes = &requests->bytes;
    if (bytes->size - requests->start > requests->max_size + FRAME_SIZE) {
        requests->is_too_long = true;
        requests->start = bytes->size;
    }
    if (requests->start > 0) {
        bytes->size -= requests->start;
        memmove(bytes->data, bytes->data + requests->start, bytes->size);
        requests->start = 0;
    }
    requests->scanned = bytes->size;
    return buffer_reserve(bytes, size);
}

void requests_add(struct requests *requests, size_t size) {
    requests->bytes.size += size;
    requests->is_input_over = size == 0;
    if (size == 0 && (requests->bytes.size > 0 || requests->is_too_long)) {
        buffer_append(&requests->bytes, &requests->terminator, 1);
    }
}

bool requests_next(struct requests *requests, struct request *request) {
    struct buffer *bytes = &requests->bytes;
    size_t unscanned = bytes->size - requests->scanned;
    const char *end =
        unscanned ? memchr(bytes->data + requests->scanned, requests->terminator, unscanned) : NULL;
    if (!end) {
        return false;
    }
    *request = parse(requests, span_between(bytes->data + requests->start, end));
    requests->start = requests->scanned = (size_t)(end + 1 - bytes->data);
    requests->is_too_long = false;
    return true;
}

void requests_free(struct requests *requests) {
    buffer_free(&requests->bytes);
}

#define READ_SIZE (256 * KIB)
#define MOST_OPEN_CLAIMS 1000000
#define MOST_GROUPED_REQUESTS 4096

// Requests with one verb that have arrived in a row are a group, and cost one call of the engine.
// That classifies them in order, so it means the same as serving them one by one.
struct coprocess {
    struct worker *worker;
    struct printer printer;
    struct requests requests;
    struct key_maker *key_maker;
    struct digest_set open_claims;
    size_t longest_request;

    enum request_verb verb;
    const char *refusal; // for REQUEST_BAD
    struct line_list group;
};

static struct span reply_to(const void *context, uint32_t line) {
    const struct coprocess *self = context;
    enum verdict verdict = self->group.work.verdicts[line];
    if (self->verb == REQUEST_BAD) {
        return span_of(self->refusal);
    }
    if (self->verb == REQUEST_DONE || self->verb == REQUEST_RELEASE ||
        self->verb == REQUEST_FORGET) {
        return span_of("ok");
    }
    bool is_busy = self->verb == REQUEST_CLAIM && verdict != VERDICT_SEEN;
    return span_of(verdict == VERDICT_NEW ? "new" : is_busy ? "busy" : "seen");
}

// Only the `new` of add and claim stands for a claim.
static bool reply(struct coprocess *self, struct error *error) {
    const struct work *work = &self->group.work;
    struct printing printing = {.work = work,
                                .end = work->count,
                                .is_unclaimed =
                                    self->verb != REQUEST_ADD && self->verb != REQUEST_CLAIM,
                                .text_of = reply_to,
                                .context = self};
    if (self->verb == REQUEST_ADD) {
        return printer_print_and_settle(&self->printer, &printing, error);
    }
    bool ok = true;
    while (ok && printing.line < printing.end) {
        ok = printer_step(&self->printer, &printing, error);
    }
    return ok;
}

// A claim is counted when it is done.
static bool serve_claims(struct coprocess *self, struct error *error) {
    const struct work *work = &self->group.work;
    if (!worker_classify(self->worker, TASK_CLAIM, work, error) || !reply(self, error)) {
        return false;
    }
    for (uint32_t line = 0; line < work->count; line++) {
        if (work->verdicts[line] == VERDICT_NEW) {
            digest_set_add(&self->open_claims, work->digests[line]);
        }
    }
    worker_count_duplicates(self->worker, work);
    return true;
}

static bool serve_unclaimed(struct coprocess *self, enum task task, struct error *error) {
    struct worker *worker = self->worker;
    if (!worker_classify(worker, task, &self->group.work, error)) {
        return false;
    }
    worker->counts->new_count += worker_count_duplicates(worker, &self->group.work);
    return (task == TASK_LOOK || worker_flush(worker, error)) && reply(self, error);
}

static bool serve_verb(struct coprocess *self, struct error *error) {
    struct worker *worker = self->worker;
    const struct work *work = &self->group.work;
    switch (self->verb) {
    case REQUEST_HAS:
        return serve_unclaimed(self, TASK_LOOK, error);
    case REQUEST_FORGET:
        return serve_unclaimed(self, TASK_FORGET, error);
    case REQUEST_ADD:
        return worker_classify(worker, TASK_CLAIM, work, error) && reply(self, error);
    case REQUEST_CLAIM:
        return serve_claims(self, error);
    case REQUEST_DONE:
        engine_settle(worker->engines.main, work);
        worker->counts->new_count += work->count;
        return worker_flush(worker, error) && reply(self, error);
    case REQUEST_RELEASE:
        engine_release(worker->engines.main, work);
        return worker_flush(worker, error) && reply(self, error);
    default:
        worker_count_errors(worker, work->count);
        return reply(self, error);
    }
}

static bool serve_group(struct coprocess *self, struct error *error) {
    bool ok = self->group.work.count == 0 ||
              (serve_verb(self, error) && worker_tick(self->worker, error));
    self->group.work.count = 0;
    return ok;
}

static void share_memory(struct coprocess *self) {
    size_t request_size = MAX(self->longest_request, self->requests.bytes.size + READ_SIZE);
    self->longest_request = request_size;
    size_t memory = request_size + key_maker_memory(self->key_maker, request_size) +
                    DIGEST_SET_MEMORY(MIN(self->open_claims.slot_count, MOST_OPEN_CLAIMS));
    struct demands demands = {.other_memory = memory, .most_lines = MOST_GROUPED_REQUESTS};
    engines_share_memory(&self->worker->engines, demands);
}

// Serves the group first, unless the request can join it.
static bool begin_group(struct coprocess *self, enum request_verb verb, const char *refusal,
                        struct error *error) {
    size_t count = self->group.work.count;
    bool joins = verb == self->verb && refusal == self->refusal && count < MOST_GROUPED_REQUESTS &&
                 (verb != REQUEST_CLAIM || self->open_claims.count + count < MOST_OPEN_CLAIMS);
    bool ok = joins || serve_group(self, error);
    self->verb = verb;
    self->refusal = refusal;
    return ok;
}

static bool refuse(struct coprocess *self, const char *refusal, struct error *error) {
    if (!begin_group(self, REQUEST_BAD, refusal, error)) {
        return false;
    }
    line_list_add_key(&self->group, span_of(refusal)); // only to stand for the request
    return true;
}

static bool take_request(struct coprocess *self, const struct request *request,
                         struct error *error) {
    enum request_verb verb = request->verb;
    if (verb == REQUEST_BAD) {
        return refuse(self, request->reply, error);
    }
    if (verb == REQUEST_FORGET && self->group.settings->scheme == SCHEME_SIMPLEHASH) {
        return refuse(self, "error forget cannot work with --scheme simplehash", error);
    }
    struct span key;
    key_maker_restart(self->key_maker, request->url.size);
    if (!key_make(self->key_maker, request->url, &key, error)) {
        return refuse(self, "error the request has no URL", error);
    }
    if (!begin_group(self, verb, NULL, error)) {
        return false;
    }
    if (verb == REQUEST_CLAIM && self->open_claims.count == MOST_OPEN_CLAIMS) {
        return refuse(self, "error a million claims are open; end some with done or release",
                      error);
    }
    struct work *work = &self->group.work;
    line_list_add_key(&self->group, key);
    if ((verb == REQUEST_DONE || verb == REQUEST_RELEASE) &&
        !digest_set_remove(&self->open_claims, work->digests[work->count - 1])) {
        work->count--;
        return refuse(self, "error this process has no claim on the URL", error);
    }
    return true;
}

static bool read_requests(struct coprocess *self, struct error *error) {
    struct pollfd input = {STDIN_FILENO, POLLIN, 0};
    if (!worker_wait(self->worker, &input, error)) {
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

void coprocess_serve(struct worker *worker) {
    const struct settings *settings = worker->engines.settings;
    const struct reader_options *input = &worker->options->input;
    struct key_options key = {.source = KEY_WHOLE_RECORD,
                              .normal_form = settings->normal_form,
                              .ignored_params = settings->ignored_params};
    bool is_exact = input->raw || input->null_terminated;
    struct coprocess self = {
        .worker = worker,
        .requests = {.terminator = run_terminator(worker->options),
                     .trims = !is_exact,
                     .max_size = RECORD_MAX_SIZE},
        .key_maker = key_maker_new(&key, is_exact),
        .group.settings = settings,
    };
    printer_open(&self.printer, worker, STDOUT_FILENO);
    struct error error;
    if (!serve(&self, &error)) {
        worker_fail(worker, &error);
    }
    printer_close(&self.printer);
    requests_free(&self.requests);
    key_maker_free(self.key_maker);
    digest_set_free(&self.open_claims);
    line_list_free(&self.group);
}

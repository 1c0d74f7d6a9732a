#include "base/memory.h"
#include "run/printer.h"
#include "run/sink.h"

#include <stdlib.h>
#include <unistd.h>

struct print_sink {
    struct sink sink;
    struct printer printer;
};

static bool print(struct sink *sink, const struct batch *batch, uint32_t first, uint32_t end,
                  struct error *error) {
    struct printing printing = {.work = &batch->work, .line = first, .end = end, .batch = batch};
    return printer_print_and_settle(&((struct print_sink *)sink)->printer, &printing, error);
}

static bool only_count(struct sink *sink, const struct batch *batch, uint32_t first, uint32_t end,
                       struct error *error) {
    (void)error;
    struct worker *worker = ((struct print_sink *)sink)->printer.worker;
    struct work lines = batch_slice(batch, first, end);
    worker->counts->new_count += worker_count_duplicates(worker, &lines);
    return true;
}

static void close_sink(struct sink *sink) {
    printer_close(&((struct print_sink *)sink)->printer);
    free(sink);
}

struct sink *print_sink_open(struct worker *worker) {
    struct print_sink *self = allocate(1, sizeof *self);
    printer_open(&self->printer, worker, STDOUT_FILENO);
    bool prints = worker->options->destination == TO_OUTPUT;
    self->sink = (struct sink){.deliver = prints ? print : only_count,
                               .close = close_sink,
                               .room = UINT32_MAX,
                               .may_be_slow = prints && self->printer.output.has_reader};
    return &self->sink;
}

// Writes the selected lines of a work, each only while its claim is sure to hold.
#pragma once

#include "run/batch.h"
#include "run/output.h"
#include "run/worker.h"

// The lines of `work` from `line` up to `end` that are still to be written.
struct printing {
    const struct work *work;
    uint32_t line;
    uint32_t end;
    bool is_unclaimed;         // its new lines are no claims, though the run makes some
    const struct batch *batch; // whose selected lines are written
    // Without a batch, something is written for every line.
    struct span (*text_of)(const void *context, uint32_t line);
    const void *context;
};

struct printer {
    struct worker *worker;
    struct output output;
    bool has_printed_header;
};

void printer_open(struct printer *printer, struct worker *worker, int fd);
void printer_close(struct printer *printer);

// Makes one write, or waits a while for room, and moves printing->line past the lines that are then
// done with, after a failure too. It is back within a fraction of a second.
bool printer_step(struct printer *printer, struct printing *printing, struct error *error);

// Takes steps to the end, and settles the new lines as they go out.
bool printer_print_and_settle(struct printer *printer, struct printing *printing,
                              struct error *error);

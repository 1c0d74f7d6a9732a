// The one pipeline behind filter, contains, explain, insert and forget:
//
//     reader_thread.h ---> batch.h ---> engine.h ---> sink.h: output.c, exec.c or pipe.c
//          reads            lines       verdicts      delivers the selected lines, and settles them
//
// run.c starts and ends a run, and pump.c drives it. A coprocess (coprocess.h) has requests for its
// batches, and replies for its sink. Lines that wait for their sites lie in backlog.h. Beneath all
// of them lies state.h.
#pragma once

#include "run/state.h"

// The filter has been opened, and may be missing only for a task that does not write. Whatever
// ends the run, what was delivered is settled first, as far as the store allows.
bool run_stream(struct filter *filter, const struct run_options *options, struct counts *counts,
                struct error *error);

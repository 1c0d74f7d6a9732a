#include "run/printer.h"

#include "base/clock.h"
#include "base/signals.h"

#include <poll.h>
#include <sys/param.h>

#define LONGEST_WRITE (200 * MILLISECOND)

void printer_open(struct printer *printer, struct worker *worker, int fd) {
    *printer = (struct printer){.worker = worker};
    output_open(&printer->output, fd, run_terminator(worker->options));
}

void printer_close(struct printer *printer) {
    signals_tick(0);
    output_close(&printer->output);
}

static int64_t settle_interval(const struct worker *worker) {
    bool claims = worker->options->task == TASK_CLAIM;
    return claims ? engine_settle_interval(worker->engines.main) : INT64_MAX;
}

static struct work lines_between(const struct printer *printer, const struct printing *printing,
                                 uint32_t first, uint32_t end) {
    return work_slice(printing->work, printer->worker->engines.settings, first, end);
}

static inline uint32_t next_line(const struct printer *printer, const struct printing *printing,
                                 uint32_t line) {
    enum verdict selected = printer->worker->options->selected;
    return printing->batch ? next_selected(printing->work, selected, line, printing->end) : line;
}

static inline struct span text_of(const struct printing *printing, uint32_t line) {
    return printing->batch ? batch_line(printing->batch, line)
                           : printing->text_of(printing->context, line);
}

// The first line is one to write.
static bool write_lines(struct printer *printer, struct printing *printing, struct error *error) {
    struct output *output = &printer->output;
    uint32_t end = printing->line;
    while (!output->partial_size && end < printing->end &&
           output_add(output, text_of(printing, end))) {
        end = next_line(printer, printing, end + 1);
    }
    size_t size = output->chunk_size;
    if (size == 0) {
        bool is_whole;
        bool ok = output_line(output, text_of(printing, end), &is_whole, error);
        printing->line += is_whole;
        return ok;
    }
    size_t written;
    bool ok = output_chunk(output, &written, error);
    if (written == size) {
        printing->line = end;
        return ok;
    }
    while (written > text_of(printing, printing->line).size) {
        written -= text_of(printing, printing->line).size + 1;
        printing->line = next_line(printer, printing, printing->line + 1);
    }
    output->partial_size = written;
    return ok;
}

bool printer_step(struct printer *printer, struct printing *printing, struct error *error) {
    struct worker *worker = printer->worker;
    struct output *output = &printer->output;
    struct span header = printing->batch ? printing->batch->header : (struct span){0};
    bool owes_header = header.size > 0 && !printer->has_printed_header;
    // A line that is begun is finished, whoever has it by now.
    bool is_in_line = output->partial_size > 0 && !owes_header;
    uint32_t first = printing->is_unclaimed ? printing->end : printing->line + is_in_line;
    struct work unwritten = lines_between(printer, printing, first, printing->end);
    if (!worker_confirm(worker, &unwritten, error)) {
        return false;
    }
    printing->line = is_in_line ? printing->line : next_line(printer, printing, printing->line);
    if (printing->line == printing->end) {
        return true;
    }
    if (output->has_reader) {
        signals_tick(MIN(settle_interval(worker), LONGEST_WRITE));
    }
    bool ok = owes_header ? output_line(output, header, &printer->has_printed_header, error)
                          : write_lines(printer, printing, error);
    struct pollfd room = {output->fd, POLLOUT, 0};
    return ok && (!output->is_blocked || worker_wait(worker, &room, error));
}

bool printer_print_and_settle(struct printer *printer, struct printing *printing,
                              struct error *error) {
    struct worker *worker = printer->worker;
    uint32_t settled = printing->line;
    int64_t settled_at = worker->syncs_output ? clock_steady() : 0;
    bool ok = true;
    while (ok && printing->line < printing->end) {
        ok = printer_step(printer, printing, error);
        // A sync is too dear to follow each write.
        if (ok && printing->line < printing->end && worker->syncs_output &&
            clock_steady() - settled_at < settle_interval(worker)) {
            continue;
        }
        struct work written = lines_between(printer, printing, settled, printing->line);
        ok = worker_settle(worker, &written, error) && ok;
        worker->counts->new_count += worker_count_duplicates(worker, &written);
        settled = printing->line;
        settled_at = worker->syncs_output ? clock_steady() : 0;
    }
    return ok;
}

// A local file in which any bytes are changed, with the checksum of its directory made good.
#include "base/file.h"
#include "store/local_store.h"
#include "store/local_table.h"
#include "unit/memory_store.h"

#include <fcntl.h>
#include <signal.h>
#include <sys/resource.h>
#include <unistd.h>

#define LARGEST_FILE (64 * MIB)

static char path[64];
static struct buffer image;

static void use_filter(bool is_new) {
    struct retry retry = QUIET_RETRY;
    retry.timeout = 0;
    struct filter filter = {local_store_open(path, true), &retry};
    struct worker worker = {.store = filter.store};
    if (is_new) {
        filter.store->settings = small_settings(SCHEME_BLOCKED, 0);
        filter.store->settings.shard_count = 1;
    }
    if ((is_new ? filter_create_empty(&filter, &worker.error)
                : filter_open(&filter, &(struct requested_settings){0}, ACCESS_WRITE,
                              &worker.error)) &&
        (worker.engine = filter_start_engine(&filter, NULL, &worker.error)) &&
        worker_judge(&worker, TASK_CLAIM, (uint32_t[]){1, 2, is_new ? 3 : 4}, 3)) {
        engine_mark_printed(worker.engine, 3);
        if (engine_tidy(worker.engine, &worker.error)) {
            filter.store->operations->flush(filter.store, &worker.error);
        }
    }
    worker_kill(&worker);
    filter.store->operations->close(filter.store);
}

static void make_image(void) {
    signal(SIGXFSZ, SIG_IGN);
    setrlimit(RLIMIT_FSIZE, &(struct rlimit){LARGEST_FILE, LARGEST_FILE});
    snprintf(path, sizeof path, "/dev/shm/bfdedup-fuzz-%d", getpid());
    use_filter(true);
    int fd = open(path, O_RDONLY);
    image.size = (size_t)read_all_at(fd, buffer_reserve(&image, MIB), MIB, 0);
    close(fd);
}

// The input is triples: a place, counted from the directory's start and round the file, and a byte.
int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size) {
    if (!image.data) {
        make_image();
    }
    struct buffer file = {0};
    buffer_assign(&file, buffer_span(&image));
    size_t directory = pointer_offset(load_u64(image.data + POINTERS_OFFSET));
    size_t checked_size = load_u32(image.data + directory) - sizeof(uint64_t);
    for (size_t i = 0; i + 3 <= size; i += 3) {
        file.data[(directory + data[i] + (size_t)data[i + 1] * 256) % file.size] =
            (char)data[i + 2];
    }
    store_u64(file.data + directory + checked_size,
              checksum_of((struct span){file.data + directory, checked_size}));

    int fd = open(path, O_WRONLY | O_CREAT | O_TRUNC, 0600);
    bool is_written = write_all(fd, file.data, file.size);
    assert(is_written);
    close(fd);
    use_filter(false);
    unlink(path);
    buffer_free(&file);
    return 0;
}

// A local file in which any bytes are changed, with the checksums of its directories made good.
// It is used, or else repaired.
#include "base/file.h"
#include "fuzz/exercise.h"
#include "store/local/parts.h"

#include <fcntl.h>
#include <signal.h>
#include <stdio.h>
#include <sys/resource.h>
#include <unistd.h>

#define LARGEST_FILE (64 * MIB)
#define POINTER_COUNT 2 // one shard and the journal

static char path[64];
static struct buffer image;

// Where the bytes lie that mean something: the file's start, the directories, and the parts.
static size_t landmarks[64];
static size_t landmark_count;

static size_t directory_offset(size_t index) {
    return pointer_offset(load_u64(image.data + POINTERS_OFFSET + index * sizeof(uint64_t)));
}

static void find_landmarks(int fd) {
    struct table table;
    struct error error;
    bool ok = table_open(&table, fd, path, POINTER_COUNT - 1, false, &error);
    assert(ok);
    landmarks[landmark_count++] = 0;
    landmarks[landmark_count++] = POINTERS_OFFSET;
    for (uint32_t index = 0; index < POINTER_COUNT; index++) {
        const struct directory *directory = table_load(&table, index, &error);
        landmarks[landmark_count++] = directory_offset(index);
        for (size_t i = 0; i < extent_count(directory); i++) {
            assert(landmark_count + POINTER_COUNT < COUNT_OF(landmarks));
            landmarks[landmark_count++] = extent_at(directory, i)->offset;
        }
    }
    table_close(&table);
}

static void make_image(void) {
    signal(SIGXFSZ, SIG_IGN);
    setrlimit(RLIMIT_FSIZE, &(struct rlimit){LARGEST_FILE, LARGEST_FILE});
    snprintf(path, sizeof path, "/dev/shm/bfdedup-fuzz-%d", getpid());
    struct client client;
    bool ok = client_create(&client, path, (struct settings){0}, 1) &&
              exercise_writing(&client, 0) && engine_leave(client.engine, &client.error);
    assert(ok);
    client_close(&client);
    int fd = open(path, O_RDONLY);
    image.size = (size_t)read_all_at(fd, buffer_reserve(&image, MIB), MIB, 0);
    find_landmarks(fd);
    close(fd);
}

// The input is triples: a landmark, a distance from it, and a byte.
int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size) {
    if (!image.data) {
        make_image();
    }
    struct buffer file = {0};
    buffer_append(&file, image.data, image.size);
    for (size_t i = 0; i + 3 <= size; i += 3) {
        file.data[(landmarks[data[i] % landmark_count] + data[i + 1]) % file.size] =
            (char)data[i + 2];
    }
    for (size_t index = 0; index < POINTER_COUNT; index++) {
        char *directory = file.data + directory_offset(index);
        size_t checked_size = load_u32(image.data + directory_offset(index)) - sizeof(uint64_t);
        store_u64(directory + checked_size, checksum_of((struct span){directory, checked_size}));
    }

    int fd = open(path, O_WRONLY | O_CREAT | O_TRUNC, 0600);
    bool is_written = write_all(fd, file.data, file.size);
    assert(is_written);
    close(fd);
    struct client client;
    if (client_open(&client, path, ACCESS_WRITE) && exercise_reading(&client) &&
        exercise_writing(&client, 3) && engine_leave(client.engine, &client.error)) {
        engine_tidy(client.engine, &client.error);
    } else if (client.filter.exists) {
        filter_check(&client.filter, true, &(struct check){0}, &client.error);
    }
    client_close(&client);
    unlink(path);
    buffer_free(&file);
    return 0;
}

// Promise 8. Workers share a real local file, whose writes and syncs pass through this test. At
// many of those calls it checks a file that a power cut could leave, and from some of these the
// workers start again. In other calls a worker stands still while the next one works. Some folds
// have small ranges, so that they split, and meet a full disk or die at one of their writes.
#include "engine/fold.h"
#include "filter/check.h"
#include "unit/client.h"
#include "unit/disk.h"
#include "unit/testing.h"

#include <errno.h>
#include <fcntl.h>
#include <stdio.h>
#include <sys/syscall.h>
#include <unistd.h>

#define URL_COUNT 4000
#define SHARD_COUNT 2
#define WORKER_COUNT 3
#define BOOTS_PER_SEED 8
#define STEPS_PER_BOOT 40
#define RANGE_LIMIT 150

#define OK(client, call) ((call) ? (void)0 : fail_at("%s", (client)->error.message))
#define fail_at(format, ...) fail_msg("seed %u: " format, world.first_seed, __VA_ARGS__)

struct url {
    bool is_known; // to the running filter
    bool is_taken; // by a worker, for a claim or a call
    bool may_be_known_after_cut;
    bool may_be_new_after_cut;
};

struct worker {
    struct client client;
    uint64_t id; // 0 while it does not run
    bool is_in_call;
    uint32_t first; // of the URLs that it has taken
    uint32_t count;
};

// What awaits the fold that runs now. All zero is nothing.
struct fate {
    uint64_t size_limit;  // of the file
    unsigned death_count; // of writes, of which the last fails, as does every later one
};

static struct {
    unsigned first_seed;
    uint64_t seed;
    int64_t now;
    char path[64];
    char cut_path[64];
    struct url urls[URL_COUNT];
    // Of a simplehash URL that was at risk in a cut, its record may be left without its bits, or
    // only some of these. So it can turn new at a fold, and known when others set the rest.
    bool is_half_stored[URL_COUNT];
    struct worker workers[WORKER_COUNT];

    bool is_watching;
    unsigned depth; // of workers that are in a call
    struct fate fate;
    struct disk disk;
    unsigned cut_count;          // since the boot
    struct buffer next_boot;     // one of those cuts
    bool was_at_risk[URL_COUNT]; // in that one
} world;

static unsigned below(unsigned limit) {
    return (unsigned)seeded_below(&world.seed, limit);
}

// In place of base/clock.c.
int64_t clock_steady(void) {
    return world.now;
}

int64_t clock_wall(void) {
    return world.now;
}

void clock_pause(int64_t duration) {
    world.now += 50 * duration;
}

static enum liveness liveness_of(uint64_t id) {
    for (size_t i = 0; i < WORKER_COUNT; i++) {
        if (world.workers[i].id == id) {
            return LIVENESS_ALIVE;
        }
    }
    return LIVENESS_DEAD;
}

static void write_file(const char *path, const struct buffer *bytes) {
    unlink(path);
    int fd = open(path, O_WRONLY | O_CREAT | O_EXCL, 0600);
    assert_true(write_all(fd, bytes->data, bytes->size));
    close(fd);
}

static bool is_at_risk(const struct url *url) {
    return url->may_be_known_after_cut && url->may_be_new_after_cut;
}

static void check_cut(void) {
    struct buffer file = {0};
    struct client reader;
    disk_cut(&world.disk, SHARD_COUNT + 1, &world.seed, &file);
    write_file(world.cut_path, &file);
    OK(&reader, client_open(&reader, world.cut_path, ACCESS_READ) &&
                    client_classify(&reader, TASK_LOOK, 0, URL_COUNT));
    for (unsigned i = 0; i < URL_COUNT; i++) {
        bool is_new = reader.work.verdicts[i] == VERDICT_NEW;
        const struct url *url = &world.urls[i];
        if (!(is_new ? url->may_be_new_after_cut : url->may_be_known_after_cut) &&
            !world.is_half_stored[i]) {
            fail_at("after a cut, URL %u is wrongly %s", i, is_new ? "new" : "known");
        }
    }
    struct check check;
    OK(&reader, filter_check(&reader.filter, false, &check, &reader.error));
    if (check.bad_count > 0) {
        fail_at("after a cut, %s", reader.error.message);
    }
    client_close(&reader);
    if (below(++world.cut_count) == 0) {
        world.next_boot.size = 0;
        buffer_append(&world.next_boot, file.data, file.size);
        for (size_t i = 0; i < URL_COUNT; i++) {
            world.was_at_risk[i] = is_at_risk(&world.urls[i]);
        }
    }
    buffer_free(&file);
}

static void step(void);

// At a call that changes the file. Most can go wrong just before a sync, and after a large hole.
static void watch(int fd, bool is_critical) {
    if (!world.is_watching) {
        return;
    }
    if (world.depth == 1 && below(is_critical ? 6 : 40) == 0) {
        struct fate fate = world.fate;
        world.fate = (struct fate){0};
        step();
        world.fate = fate;
    }
    disk_observe(&world.disk, fd);
    world.is_watching = false;
    for (unsigned count = is_critical ? 2 : below(12) == 0; count > 0; count--) {
        check_cut();
    }
    world.is_watching = true;
}

// The error of a write that reaches up to `end`, or 0.
static int meet_fate(uint64_t end) {
    struct fate *fate = &world.fate;
    if (fate->death_count == 1) {
        return EIO;
    }
    fate->death_count -= fate->death_count > 0;
    return fate->size_limit && end > fate->size_limit ? ENOSPC : 0;
}

// NOLINTBEGIN(readability-inconsistent-declaration-parameter-name): the C library has its own
ssize_t pwrite(int fd, const void *data, size_t size, off_t offset) {
    watch(fd, false);
    errno = meet_fate((uint64_t)offset + size);
    return errno ? -1 : syscall(SYS_pwrite64, fd, data, size, offset);
}

int posix_fallocate(int fd, off_t offset, off_t size) {
    int code = meet_fate((uint64_t)(offset + size));
    return code || fallocate(fd, 0, offset, size) == 0 ? code : errno;
}

int fallocate(int fd, int mode, off_t offset, off_t size) {
    watch(fd, false);
    int result = (int)syscall(SYS_fallocate, fd, mode, offset, size);
    watch(fd, size >= (off_t)(16 * KIB));
    return result;
}

// The one moment at which a worker that stands still holds up those who need the file to grow.
int ftruncate(int fd, off_t size) {
    world.depth++;
    watch(fd, false);
    world.depth--;
    return (int)syscall(SYS_ftruncate, fd, size);
}

int fdatasync(int fd) {
    watch(fd, true);
    if (world.is_watching) {
        disk_sync(&world.disk);
        for (struct url *url = world.urls; url < world.urls + URL_COUNT; url++) {
            if (!url->is_taken) {
                *url = (struct url){url->is_known, false, url->is_known, !url->is_known};
            }
        }
    }
    return 0;
}
// NOLINTEND(readability-inconsistent-declaration-parameter-name)

// Mostly a few, and sometimes enough to outgrow a segment's room.
static void take_urls(struct worker *worker) {
    uint32_t wanted = 1 + below(below(3) ? 30 : 1500);
    worker->first = below(URL_COUNT - wanted);
    for (worker->count = 0; worker->count < wanted; worker->count++) {
        if (world.urls[worker->first + worker->count].is_taken) {
            break;
        }
        world.urls[worker->first + worker->count].is_taken = true;
    }
}

static void give_back(struct worker *worker) {
    for (uint32_t i = 0; i < worker->count; i++) {
        world.urls[worker->first + i].is_taken = false;
    }
    worker->count = 0;
}

static void classify_taken(struct worker *worker, enum task task) {
    struct client *client = &worker->client;
    OK(client, client_classify(client, task, worker->first, worker->count));
    for (uint32_t i = 0; i < worker->count; i++) {
        bool is_known = world.urls[worker->first + i].is_known;
        // A forget also takes a dead worker's claim for known, as the line may have been printed.
        bool may_differ =
            world.is_half_stored[worker->first + i] || (task == TASK_FORGET && !is_known);
        uint8_t verdict = client->work.verdicts[i];
        if (verdict != (is_known ? VERDICT_SEEN : VERDICT_NEW) && !may_differ) {
            fail_at("task %d gives URL %u verdict %d", task, worker->first + i, verdict);
        }
    }
}

// Makes the taken URLs known or new: by settling their claims, or by an insert or a forget.
static void change_taken(struct worker *worker, enum task task) {
    struct client *client = &worker->client;
    for (uint32_t i = 0; i < worker->count; i++) {
        struct url *url = &world.urls[worker->first + i];
        *(task == TASK_FORGET ? &url->may_be_new_after_cut : &url->may_be_known_after_cut) = true;
    }
    if (task == TASK_CLAIM) {
        OK(client, engine_confirm(client->engine, &client->work, &client->error));
        engine_settle(client->engine, client->work.claims, client->work.count);
    } else {
        classify_taken(worker, task);
    }
    OK(client, engine_flush(client->engine, &client->error));
    for (uint32_t i = 0; i < worker->count; i++) {
        world.urls[worker->first + i].is_known = task != TASK_FORGET;
    }
    give_back(worker);
}

static void start(struct worker *worker) {
    struct client *client = &worker->client;
    OK(client, client_open(client, world.path, ACCESS_WRITE));
    worker->id = seeded_next(&world.seed);
    OK(client, client_start_as(client, &(struct owner){worker->id, liveness_of}));
}

static void stop(struct worker *worker, bool is_killed) {
    struct client *client = &worker->client;
    OK(client, is_killed || (engine_leave(client->engine, &client->error) &&
                             engine_tidy(client->engine, &client->error)));
    client_close(client);
    give_back(worker);
    worker->id = 0;
}

static struct fate choose_fate(void) {
    struct stat status;
    assert_int_equal(stat(world.path, &status), 0);
    unsigned choice = below(3);
    return (struct fate){choice == 0 ? (uint64_t)status.st_size + below(2000) : 0,
                         choice == 1 ? 1 + below(40) : 0};
}

// Segments would otherwise have to be far longer. The sealer counts as dead, so a worker takes over
// what it leaves.
static void seal(struct client *client, bool folds) {
    struct store *store = client->filter.store;
    struct owner owner = {random_id(), liveness_of};
    struct mirror mirror = {store, &client->filter.settings, .claims.worker = owner.id};
    struct writer writer = {.mirror = &mirror};
    struct cache cache;
    cache_init(&cache, store, mirror.settings);
    struct fold fold = {&mirror, &cache, &writer, &owner, {URL_COUNT, RANGE_LIMIT}};
    OK(client, mirror_load(&mirror, &client->error));
    if (!mirror_has_sealed(&mirror)) {
        writer_begin(&writer, OP_SEAL, 0);
        OK(client, writer_send(&writer, &client->error));
    }
    world.fate = choose_fate();
    while (folds && mirror_has_sealed(&mirror) && fold_has_work(&fold)) {
        folds = fold_step(&fold, &client->error);
        OK(client, folds || world.fate.death_count == 1 || client->error.kind == ERROR_NO_ROOM);
    }
    world.fate = (struct fate){0};
    fold_free(&fold);
    cache_free(&cache);
    writer_free(&writer);
    mirror_free(&mirror);
}

static void tick_until(struct client *client, int64_t end) {
    while (engine_next_tick(client->engine) <= end) {
        world.now = MAX(world.now, engine_next_tick(client->engine));
        OK(client, engine_tick(client->engine, &client->error));
    }
    world.now = MAX(world.now, end);
}

static void act(struct worker *worker) {
    struct client *client = &worker->client;
    unsigned choice = below(18);
    if (!worker->id) {
        start(worker);
    } else if (choice >= 16) {
        OK(client, store_trim(client->filter.store, &client->error));
    } else if (choice < 2) {
        stop(worker, below(3) == 0);
    } else if (choice < 4) {
        seal(client, below(3) > 0);
    } else if (choice < 7) {
        tick_until(client, world.now + below(1500) * MILLISECOND);
    } else if (worker->count > 0 && choice < 9) {
        engine_release(client->engine, client->work.claims, client->work.count);
        OK(client, engine_flush(client->engine, &client->error));
        give_back(worker);
    } else if (worker->count > 0) {
        change_taken(worker, TASK_CLAIM);
    } else if (choice < 12) {
        take_urls(worker);
        classify_taken(worker, TASK_CLAIM);
    } else {
        take_urls(worker);
        bool forgets = choice >= 14 && client->filter.settings.scheme == SCHEME_BLOCKED;
        change_taken(worker, forgets ? TASK_FORGET : TASK_INSERT);
    }
}

static void step(void) {
    struct worker *worker = &world.workers[below(WORKER_COUNT)];
    if (!worker->is_in_call) {
        worker->is_in_call = true;
        world.depth++;
        act(worker);
        world.depth--;
        worker->is_in_call = false;
    }
}

// Whatever the file knows now, it must go on knowing.
static void boot(void) {
    struct client reader;
    OK(&reader, client_open(&reader, world.path, ACCESS_READ) &&
                    client_classify(&reader, TASK_LOOK, 0, URL_COUNT));
    for (size_t i = 0; i < URL_COUNT; i++) {
        bool is_known = reader.work.verdicts[i] == VERDICT_SEEN;
        world.urls[i] = (struct url){is_known, false, is_known, !is_known};
        world.is_half_stored[i] |=
            world.was_at_risk[i] && reader.filter.settings.scheme == SCHEME_SIMPLEHASH;
    }
    client_close(&reader);
    int fd = open(world.path, O_RDONLY);
    disk_observe(&world.disk, fd);
    disk_sync(&world.disk);
    close(fd);
    world.cut_count = 0;
    world.is_watching = true;
}

static void switch_off(void) {
    world.is_watching = false;
    for (size_t i = 0; i < WORKER_COUNT; i++) {
        if (world.workers[i].id) {
            stop(&world.workers[i], true);
        }
    }
    disk_free(&world.disk);
    if (world.cut_count > 0) {
        write_file(world.path, &world.next_boot);
    }
    buffer_free(&world.next_boot);
}

static void create(unsigned seed, enum scheme scheme) {
    memset(&world, 0, sizeof world);
    world.seed = world.first_seed = seed;
    world.now = 1000000 * SECOND;
    snprintf(world.path, sizeof world.path, "/dev/shm/bfdedup-power-%d", getpid());
    snprintf(world.cut_path, sizeof world.cut_path, "/dev/shm/bfdedup-cut-%d", getpid());
    unlink(world.path);
    struct settings blocked = {.error_rate = MIN_ERROR_RATE};
    struct settings simplehash = {.scheme = SCHEME_SIMPLEHASH, .bits = 20};
    struct client client;
    OK(&client, client_create(&client, world.path, scheme == SCHEME_BLOCKED ? blocked : simplehash,
                              SHARD_COUNT));
    client_close(&client);
}

static int remove_files(void **state) {
    (void)state;
    unlink(world.path);
    unlink(world.cut_path);
    return 0;
}

static bool has_split(void) {
    struct client reader;
    OK(&reader, client_open(&reader, world.path, ACCESS_READ));
    struct cache *cache = engine_cache(reader.engine);
    OK(&reader, cache_read_heads(cache, 0, 1, &reader.error));
    bool has_split = head_range(&cache->shards[0].head, 0).depth > 0;
    client_close(&reader);
    return has_split;
}

TEST(any_cut_leaves_a_whole_filter_that_knows_what_was_synced) {
    for (unsigned seed = 1; seed <= (getenv("SLOW") ? 40 : 4); seed++) {
        create(seed, seed % 4 ? SCHEME_BLOCKED : SCHEME_SIMPLEHASH);
        for (unsigned boots = 0; boots < BOOTS_PER_SEED; boots++) {
            boot();
            for (unsigned steps = 0; steps < STEPS_PER_BOOT; steps++) {
                step();
            }
            switch_off();
        }
        assert_true(seed % 4 == 0 || has_split());
    }
}

TEST(a_line_is_synced_within_two_seconds_and_at_the_end) {
    for (uint32_t round = 0; round < 4; round++) {
        create(round, round % 2 ? SCHEME_BLOCKED : SCHEME_SIMPLEHASH);
        boot();
        world.depth = 2; // nobody else works
        struct worker *worker = &world.workers[0];
        start(worker);
        take_urls(worker);
        const struct url *url = &world.urls[worker->first];
        classify_taken(worker, TASK_CLAIM);
        change_taken(worker, TASK_CLAIM);
        assert_true(is_at_risk(url));
        if (round < 2) {
            tick_until(&worker->client, world.now + 2 * SECOND);
        } else {
            stop(worker, false);
        }
        assert_false(is_at_risk(url));
        switch_off();
    }
}

TEST(a_zeroed_page_in_the_synced_journal_is_damage) {
    create(0, SCHEME_BLOCKED);
    struct worker *worker = &world.workers[0];
    start(worker);
    for (uint32_t first = 0; first < 1500; first += 50) {
        OK(&worker->client, client_classify(&worker->client, TASK_INSERT, first, 50));
    }
    uint32_t length = engine_mirror(worker->client.engine)->cursor.offset;
    stop(worker, false);

    struct table table;
    struct client reader;
    int fd = open(world.path, O_RDWR);
    OK(&reader, table_open(&table, fd, "the file", SHARD_COUNT, false, &reader.error));
    uint64_t start =
        directory_find(table_load(&table, SHARD_COUNT, &reader.error), segment_part(0))->offset;
    table_close(&table);
    assert_true(length > 4 * PAGE_BYTES);
    for (uint64_t at = start / PAGE_BYTES * PAGE_BYTES; at < start + length; at += PAGE_BYTES) {
        char page[PAGE_BYTES];
        assert_int_equal(read_all_at(fd, page, PAGE_BYTES, at), PAGE_BYTES);
        assert_true(write_all_at(fd, (char[PAGE_BYTES]){0}, PAGE_BYTES, at));
        assert_false(client_open(&reader, world.path, ACCESS_READ));
        assert_int_equal(reader.error.kind, ERROR_DAMAGED);
        client_close(&reader);
        assert_true(write_all_at(fd, page, PAGE_BYTES, at));
    }
    close(fd);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(any_cut_leaves_a_whole_filter_that_knows_what_was_synced),
        cmocka_unit_test(a_line_is_synced_within_two_seconds_and_at_the_end),
        cmocka_unit_test(a_zeroed_page_in_the_synced_journal_is_damage),
    };
    return cmocka_run_group_tests(tests, NULL, remove_files);
}

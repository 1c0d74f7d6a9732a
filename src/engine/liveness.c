#include "engine/liveness.h"

#include "base/file.h"

#include <fcntl.h>
#include <sys/stat.h>
#include <unistd.h>

// A writer signs into a table in shared memory, and locks its place there for as long as it lives.
// Process numbers and boot ids would not do: clones of a virtual machine share them, but not what
// is written after the cloning. Where the table cannot be used, there is still the lease.

#define TABLE_PATH "/dev/shm/bfdedup-workers"
#define TABLE_PLACES 65536
#define SIGN_IN_ATTEMPTS 8

static int table = -1;

// Mixed into what is written, so that containers count as machines even if they share the table.
static uint64_t namespace_id;

static void open_table(bool creates) {
    const int flags = O_RDWR | O_CLOEXEC | O_NOFOLLOW | O_NONBLOCK;
    if (table < 0 && creates && (table = open(TABLE_PATH, flags | O_CREAT | O_EXCL, 0)) >= 0) {
        fchmod(table, 0666);
    }
    table = table < 0 ? open(TABLE_PATH, flags) : table;
    struct stat status;
    namespace_id = stat("/proc/self/ns/pid", &status) == 0 ? status.st_ino : 0;
}

static uint64_t place_of(uint64_t id) {
    return (id >> 32) % TABLE_PLACES * sizeof id;
}

static struct flock lock_on(uint64_t id) {
    return (struct flock){.l_type = F_WRLCK, .l_start = (off_t)place_of(id), .l_len = sizeof id};
}

static enum liveness liveness_of(uint64_t id) {
    if (table < 0) {
        open_table(false);
    }
    uint64_t signature = 0;
    struct flock lock = lock_on(id);
    if (read_all_at(table, &signature, sizeof signature, place_of(id)) < 0 ||
        signature != (id ^ namespace_id) || fcntl(table, F_OFD_GETLK, &lock) != 0) {
        return LIVENESS_UNKNOWN;
    }
    return lock.l_type == F_UNLCK ? LIVENESS_DEAD : LIVENESS_ALIVE;
}

static uint64_t sign_in(void) {
    open_table(true);
    for (int attempt = 0; attempt < SIGN_IN_ATTEMPTS; attempt++) {
        uint64_t id = random_id();
        struct flock lock = lock_on(id);
        if (fcntl(table, F_OFD_SETLK, &lock) == 0) {
            write_all_at(table, &(uint64_t){id ^ namespace_id}, sizeof id, place_of(id));
            return id;
        }
    }
    return random_id();
}

struct owner owner_of_this_process(bool signs_in) {
    return (struct owner){signs_in ? sign_in() : random_id(), liveness_of};
}

// A time far ahead comes from a wrong clock, and must not hold a claim until then.
bool owner_takes_for_dead(const struct owner *owner, const struct worker_state *worker,
                          int64_t now) {
    if (worker->id == owner->id) {
        return false;
    }
    enum liveness liveness = owner->liveness_of(worker->id);
    return liveness == LIVENESS_UNKNOWN ? llabs(now - worker->last_seen) >= LEASE
                                        : liveness == LIVENESS_DEAD;
}

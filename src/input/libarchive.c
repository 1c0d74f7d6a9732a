#include "input/libarchive.h"

#include <dlfcn.h>

#define LIBRARY_NAME "libarchive.so.13"

static bool find_functions(void *library, struct libarchive *functions) {
    bool has_all = true;
#define FIND(name) has_all = has_all && (functions->name = dlsym(library, "archive_" #name));
    LIBARCHIVE_FUNCTIONS(FIND)
#undef FIND
    return has_all;
}

const struct libarchive *libarchive_load(struct error *error) {
    static struct libarchive functions;
    static bool is_loaded;
    if (!is_loaded) {
        void *library = dlopen(LIBRARY_NAME, RTLD_LAZY);
        if (!library || !find_functions(library, &functions)) {
            fail(error, "xz, bzip2, lz4, zip and tar need libarchive: %s", dlerror());
            return NULL;
        }
        is_loaded = true;
    }
    return &functions;
}

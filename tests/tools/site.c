// site PAGES: a web site on loopback, for crawlers to fetch. It prints the port that it listens
// on, and then each path that is asked for, before it answers.
//
// The pages are /0 to /PAGES-1; anything else is a 404. Each has one absolute link a line. They
// form a binary tree under /0, and most links lead back to pages that a crawler already knows.
#include "base/memory.h"
#include "base/span.h"
#include "tools/loopback.h"
#include "tools/seeded.h"

#include <pthread.h>
#include <stdbool.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#define REQUEST_MAX_SIZE 16384
#define RANDOM_LINKS 4

static int port;
static unsigned long page_count;

static void print_link(FILE *body, unsigned long page) {
    if (page < page_count) {
        fprintf(body, "<a href=\"http://127.0.0.1:%d/%lu\">page %lu</a>\n", port, page, page);
    }
}

static void print_page(FILE *body, unsigned long page) {
    fprintf(body, "<!DOCTYPE html>\n<title>page %lu</title>\n", page);
    unsigned long tree[] = {0, page / 2, page, 2 * page + 1, 2 * page + 2, 2 * page + 1};
    for (size_t i = 0; i < COUNT_OF(tree); i++) {
        print_link(body, tree[i]);
    }
    uint64_t random = page;
    for (int i = 0; i < RANDOM_LINKS; i++) {
        print_link(body, seeded_below(&random, page + 1));
    }
}

// A page has one spelling: /07 and /7?x are not /7.
static bool find_page(const char *path, unsigned long *page) {
    char spelling[24];
    *page = strtoul(path + 1, NULL, 10);
    snprintf(spelling, sizeof spelling, "/%lu", *page);
    return *page < page_count && strcmp(path, spelling) == 0;
}

static void answer(int client, const char *path) {
    char *text;
    size_t size;
    FILE *body = open_memstream(&text, &size);
    unsigned long page;
    bool is_found = find_page(path, &page);
    if (is_found) {
        print_page(body, page);
    }
    fclose(body);
    dprintf(client,
            "HTTP/1.1 %s\r\nContent-Type: text/html\r\nContent-Length: %zu\r\n"
            "Connection: close\r\n\r\n%s",
            is_found ? "200 OK" : "404 Not Found", size, text);
    free(text);
}

// Reads to the end of the headers. Returns null if the client leaves first, or names no path.
static const char *read_path(int client, char request[REQUEST_MAX_SIZE]) {
    for (size_t size = 0; !strstr(request, "\r\n\r\n");) {
        ssize_t more = read(client, request + size, REQUEST_MAX_SIZE - 1 - size);
        if (more <= 0) {
            return NULL;
        }
        size += (size_t)more;
    }
    char *rest;
    return strtok_r(request, " \r\n", &rest) ? strtok_r(NULL, " \r\n", &rest) : NULL;
}

static void *serve(void *context) {
    int *client = context;
    char request[REQUEST_MAX_SIZE] = "";
    const char *path = read_path(*client, request);
    if (path) {
        puts(path);
        answer(*client, path);
    }
    close(*client);
    free(client);
    return NULL;
}

int main(int argc, char **argv) {
    page_count = argc == 2 ? strtoul(argv[1], NULL, 10) : 0;
    if (page_count == 0) {
        errx(2, "usage: site PAGES");
    }
    for (int listener = listen_and_announce(&port);;) {
        int *client = allocate(1, sizeof *client);
        *client = accept(listener, NULL, NULL);
        pthread_t thread;
        if (*client < 0 || pthread_create(&thread, NULL, serve, client) != 0) {
            err(2, "accept");
        }
        pthread_detach(thread);
    }
}

// Servers on a free loopback port.
#pragma once

#include <bsd/err.h>
#include <netinet/in.h>
#include <signal.h>
#include <stdio.h>

static inline struct sockaddr_in loopback(long long port) {
    return (struct sockaddr_in){AF_INET, htons((uint16_t)port), {htonl(INADDR_LOOPBACK)}, {0}};
}

// Returns the listening socket, having printed its port as a line. From then on each line of
// standard output is written at once, and a client that vanishes raises no signal.
static inline int listen_and_announce(int *port) {
    signal(SIGPIPE, SIG_IGN);
    setlinebuf(stdout);
    struct sockaddr_in address = loopback(0);
    int listener = socket(AF_INET, SOCK_STREAM, 0);
    if (listener < 0 || bind(listener, (struct sockaddr *)&address, sizeof address) != 0 ||
        listen(listener, SOMAXCONN) != 0 ||
        getsockname(listener, (struct sockaddr *)&address, &(socklen_t){sizeof address}) != 0) {
        err(2, "listen");
    }
    *port = ntohs(address.sin_port);
    printf("%d\n", *port);
    return listener;
}

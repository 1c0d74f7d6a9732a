#include "redis/socket.h"

#include <bsd/string.h>
#include <errno.h>
#include <netdb.h>
#include <netinet/tcp.h>
#include <stdio.h>
#include <sys/un.h>
#include <unistd.h>

// 0, or the errno of the failure.
static int finish_connecting(int fd, const struct wait_policy *wait_policy) {
    if (!poll_with_policy(&(struct pollfd){fd, POLLOUT, 0}, 1, wait_policy)) {
        return ETIMEDOUT;
    }
    int code = 0;
    return getsockopt(fd, SOL_SOCKET, SO_ERROR, &code, &(socklen_t){sizeof code}) ? errno : code;
}

static int connect_to(const struct sockaddr *peer, socklen_t size,
                      const struct wait_policy *wait_policy) {
    int fd = socket(peer->sa_family, SOCK_STREAM | SOCK_NONBLOCK | SOCK_CLOEXEC, 0);
    if (fd < 0 || connect(fd, peer, size) == 0) {
        return fd;
    }
    int code = errno == EINPROGRESS ? finish_connecting(fd, wait_policy) : errno;
    if (code == 0) {
        return fd;
    }
    close(fd);
    errno = code;
    return -1;
}

static int connect_unix(const char *path, const struct wait_policy *wait_policy,
                        const char **cause) {
    struct sockaddr_un peer = {.sun_family = AF_UNIX};
    strlcpy(peer.sun_path, path, sizeof peer.sun_path);
    int fd = connect_to((struct sockaddr *)&peer, sizeof peer, wait_policy);
    *cause = strerror(errno);
    return fd;
}

static int connect_tcp(const struct endpoint *endpoint, const struct wait_policy *wait_policy,
                       const char **cause) {
    char port[8];
    snprintf(port, sizeof port, "%u", endpoint->port);
    struct addrinfo hints = {.ai_socktype = SOCK_STREAM, .ai_flags = AI_NUMERICSERV};
    struct addrinfo *peers;
    int code = getaddrinfo(endpoint->host, port, &hints, &peers);
    if (code != 0) {
        *cause = gai_strerror(code);
        return -1;
    }
    int fd = -1;
    for (struct addrinfo *peer = peers; peer && fd < 0; peer = peer->ai_next) {
        fd = connect_to(peer->ai_addr, peer->ai_addrlen, wait_policy);
    }
    *cause = strerror(errno);
    freeaddrinfo(peers);
    if (fd >= 0) {
        setsockopt(fd, IPPROTO_TCP, TCP_NODELAY, &(int){1}, sizeof(int));
        setsockopt(fd, SOL_SOCKET, SO_KEEPALIVE, &(int){1}, sizeof(int));
    }
    return fd;
}

int socket_connect(const struct endpoint *endpoint, const struct wait_policy *wait_policy,
                   struct error *error) {
    const char *cause;
    int fd = endpoint->port == 0 ? connect_unix(endpoint->host, wait_policy, &cause)
                                 : connect_tcp(endpoint, wait_policy, &cause);
    if (fd < 0) {
        fail_as(error, ERROR_TRANSIENT, "cannot connect to Redis at %s: %s",
                endpoint_name(endpoint).text, cause);
    }
    return fd;
}

/* Moves the paths of RDMA devices into the simulator's directory. */
#include "preload.h"

#include <fcntl.h>
#include <stdarg.h>
#include <stdio.h>
#include <sys/socket.h>
#include <sys/un.h>

/*
 * opa-fm's directory is compiled into it. Moving it lets opa-fm run without root, and keeps it
 * from taking the control socket of a real one.
 */
static const char *const MOVED[] = {
    "/sys/class/infiniband", "/sys/class/infiniband_mad", "/sys/class/infiniband_verbs",
    "/dev/infiniband",       "/var/lib/opa-fm",
};

static bool is_moved(const char *path)
{
    if (!path || path[0] != '/' || !simulator_directory())
        return false;
    for (size_t i = 0; i < sizeof MOVED / sizeof *MOVED; i++) {
        size_t len = strlen(MOVED[i]);
        if (strncmp(path, MOVED[i], len) == 0 && (path[len] == '/' || path[len] == '\0'))
            return true;
    }
    return false;
}

/* A path that does not fit becomes one that names nothing, never the real one. */
static const char *move(const char *path, char *buffer, size_t room)
{
    if (!is_moved(path))
        return path;
    if ((size_t)snprintf(buffer, room, "%s%s", simulator_directory(), path) >= room)
        buffer[0] = '\0';
    return buffer;
}

#define MOVE_PATH(type, name, parameters, arguments)                                               \
    REPLACE(type, name, parameters)                                                                \
    {                                                                                              \
        char buffer[512];                                                                          \
        path = move(path, buffer, sizeof buffer);                                                  \
        return NEXT(name) arguments;                                                               \
    }

/* For a function and its large-file twin. */
#define MOVE_PATHS(type, name, parameters, arguments)                                              \
    MOVE_PATH(type, name, parameters, arguments)                                                   \
    MOVE_PATH(type, name##64, parameters, arguments)

MOVE_PATHS(int, scandir, (const char *path, void *list, void *filter, void *order),
           (path, list, filter, order))
MOVE_PATHS(int, stat, (const char *path, void *out), (path, out))
MOVE_PATHS(int, lstat, (const char *path, void *out), (path, out))
MOVE_PATHS(int, fstatat, (int at, const char *path, void *out, int flags), (at, path, out, flags))
/* What stat and lstat are called in programs built before glibc 2.33. */
MOVE_PATHS(int, __xstat, (int version, const char *path, void *out), (version, path, out))
MOVE_PATHS(int, __lxstat, (int version, const char *path, void *out), (version, path, out))
MOVE_PATH(int, statx, (int at, const char *path, int flags, unsigned mask, void *out),
          (at, path, flags, mask, out))
MOVE_PATH(void *, opendir, (const char *path), (path))
MOVE_PATH(int, access, (const char *path, int mode), (path, mode))
MOVE_PATH(int, euidaccess, (const char *path, int mode), (path, mode))
MOVE_PATH(int, faccessat, (int at, const char *path, int mode, int flags), (at, path, mode, flags))
MOVE_PATH(ssize_t, getxattr, (const char *path, const char *name, void *out, size_t room),
          (path, name, out, room))
MOVE_PATH(ssize_t, lgetxattr, (const char *path, const char *name, void *out, size_t room),
          (path, name, out, room))
MOVE_PATH(int, chdir, (const char *path), (path))
MOVE_PATH(int, mkdir, (const char *path, mode_t mode), (path, mode))
MOVE_PATH(int, unlink, (const char *path), (path))
MOVE_PATH(int, remove, (const char *path), (path))

static const char UMAD[] = "/dev/infiniband/umad0", ISSM[] = "/dev/infiniband/issm0";

static bool is_device(const char *path, const char *device)
{
    return is_moved(path) && strcmp(path, device) == 0;
}

static int open_issm(int flags)
{
    return ask_simulator(&(struct request){.kind = OPEN_ISSM}, &(struct answer){0}, flags);
}

#define OPEN_BODY(call)                                                                            \
    char buffer[512];                                                                              \
    if (is_device(path, UMAD))                                                                     \
        return open_umad(flags);                                                                   \
    if (is_device(path, ISSM))                                                                     \
        return open_issm(flags);                                                                   \
    path = move(path, buffer, sizeof buffer);                                                      \
    return call

#define READ_MODE                                                                                  \
    mode_t mode = 0;                                                                               \
    if ((flags & O_CREAT) || (flags & O_TMPFILE) == O_TMPFILE) {                                   \
        va_list rest;                                                                              \
        va_start(rest, flags);                                                                     \
        mode = va_arg(rest, mode_t);                                                               \
        va_end(rest);                                                                              \
    }

/* The names that end in _2 are those of programs built with _FORTIFY_SOURCE. */
#define MOVE_OPEN(name, name_at)                                                                   \
    REPLACE(int, name, (const char *path, int flags, ...))                                         \
    {                                                                                              \
        READ_MODE                                                                                  \
        OPEN_BODY(NEXT(name)(path, flags, mode));                                                  \
    }                                                                                              \
    REPLACE(int, name_at, (int at, const char *path, int flags, ...))                              \
    {                                                                                              \
        READ_MODE                                                                                  \
        OPEN_BODY(NEXT(name_at)(at, path, flags, mode));                                           \
    }                                                                                              \
    REPLACE(int, __##name##_2, (const char *path, int flags))                                      \
    {                                                                                              \
        OPEN_BODY(NEXT(__##name##_2)(path, flags));                                                \
    }                                                                                              \
    REPLACE(int, __##name_at##_2, (int at, const char *path, int flags))                           \
    {                                                                                              \
        OPEN_BODY(NEXT(__##name_at##_2)(at, path, flags));                                         \
    }

MOVE_OPEN(open, openat)
MOVE_OPEN(open64, openat64)

/* opa-fm opens issm as a stream. A stream's reads bypass this library, so umad cannot be one. */
static FILE *open_stream(const char *path, const char *mode)
{
    int flags = strchr(mode, 'e') ? O_CLOEXEC : 0;
    int fd = is_device(path, ISSM) ? open_issm(flags) : fail(EOPNOTSUPP);
    return fd < 0 ? NULL : fdopen(fd, mode);
}

#define MOVE_FOPEN(name)                                                                           \
    REPLACE(FILE *, name, (const char *path, const char *mode))                                    \
    {                                                                                              \
        char buffer[512];                                                                          \
        if (is_device(path, UMAD) || is_device(path, ISSM))                                        \
            return open_stream(path, mode);                                                        \
        return NEXT(name)(move(path, buffer, sizeof buffer), mode);                                \
    }

MOVE_FOPEN(fopen)
MOVE_FOPEN(fopen64)

static const void *move_address(const void *address, socklen_t *len, struct sockaddr_un *moved)
{
    const struct sockaddr_un *given = address;
    const size_t path_at = offsetof(struct sockaddr_un, sun_path);
    if (!given || *len <= path_at || *len > sizeof *given || given->sun_family != AF_UNIX)
        return address;
    char path[sizeof given->sun_path + 1] = {0};
    memcpy(path, given->sun_path, *len - path_at);
    *moved = (struct sockaddr_un){.sun_family = AF_UNIX};
    if (move(path, moved->sun_path, sizeof moved->sun_path) == path)
        return address;
    *len = sizeof *moved;
    return moved;
}

#define MOVE_ADDRESS(type, name, parameters, arguments)                                            \
    REPLACE(type, name, parameters)                                                                \
    {                                                                                              \
        struct sockaddr_un moved;                                                                  \
        address = move_address(address, &len, &moved);                                             \
        return NEXT(name) arguments;                                                               \
    }

MOVE_ADDRESS(int, bind, (int fd, const void *address, socklen_t len), (fd, address, len))
MOVE_ADDRESS(int, connect, (int fd, const void *address, socklen_t len), (fd, address, len))
MOVE_ADDRESS(ssize_t, sendto,
             (int fd, const void *bytes, size_t count, int flags, const void *address,
              socklen_t len),
             (fd, bytes, count, flags, address, len))

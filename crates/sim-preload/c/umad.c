/* Makes a connection to the simulator behave as /dev/infiniband/umad0 does. */
#include "preload.h"

#include <fcntl.h>
#include <poll.h>
#include <pthread.h>
#include <stdarg.h>
#include <stdatomic.h>
#include <stdlib.h>
#include <sys/ioctl.h>
#include <sys/socket.h>
#include <sys/stat.h>
#include <unistd.h>

enum {
    MAX_DESCRIPTORS = 65536,
    UMAD_IOCTL_TYPE = 0x1b,
    /* The common header and RMPP's. */
    MIN_MAD_LEN = 36,
    MAX_RECORD_LEN = 64 << 20,
};

/*
 * A closed descriptor is only doubted, and checked at its next use: the close may have been that
 * of a vfork child, which shares this memory but not the descriptors.
 */
enum standing { NOT_OURS, OURS, DOUBTED };

struct device {
    _Atomic enum standing standing;
    ino_t inode;
    uint32_t client;
    uint32_t max_mad_len;
    _Atomic uint32_t header_len;
    _Atomic uint32_t agents;
    /* The length of the long record that is next to be read, or 0. */
    uint32_t announced;
    pthread_mutex_t reading;
    pthread_mutex_t writing;
};

/* An entry is reused with its descriptor and never freed, so no thread is left holding a stale one. */
static struct device *_Atomic devices[MAX_DESCRIPTORS];

static struct device *entry(int fd)
{
    return fd >= 0 && fd < MAX_DESCRIPTORS ? devices[fd] : NULL;
}

static ino_t socket_inode(int fd)
{
    struct stat status;
    return fstat(fd, &status) == 0 && S_ISSOCK(status.st_mode) ? status.st_ino : 0;
}

static struct device *find(int fd)
{
    struct device *device = entry(fd);
    if (!device || device->standing == NOT_OURS)
        return NULL;
    /* It stays in doubt on a mismatch, for the same reason. */
    if (device->standing == DOUBTED) {
        if (socket_inode(fd) != device->inode)
            return NULL;
        device->standing = OURS;
    }
    return device;
}

static void doubt(int fd)
{
    struct device *device = entry(fd);
    if (device && device->standing == OURS)
        device->standing = DOUBTED;
}

static int adopt(int fd, const struct answer *answer)
{
    struct device *device = entry(fd);
    if (!device && (fd >= MAX_DESCRIPTORS || !(device = calloc(1, sizeof *device)))) {
        close(fd);
        return fail(EMFILE);
    }
    device->inode = socket_inode(fd);
    device->client = answer->client;
    device->max_mad_len = answer->max_mad_len;
    device->header_len = answer->header_len;
    device->agents = answer->agents;
    device->announced = 0;
    pthread_mutex_init(&device->reading, NULL);
    pthread_mutex_init(&device->writing, NULL);
    device->standing = OURS;
    devices[fd] = device;
    return fd;
}

int open_umad(int flags)
{
    struct answer answer;
    int fd = ask_simulator(&(struct request){.kind = OPEN_UMAD}, &answer, flags);
    return fd < 0 ? -1 : adopt(fd, &answer);
}

static int control(struct device *device, unsigned long number, void *argument)
{
    struct request request = {.kind = CONTROL, .client = device->client, .number = _IOC_NR(number)};
    struct answer answer;
    size_t len = _IOC_SIZE(number);
    if (len > sizeof request.argument || (len && !argument))
        return fail(len > sizeof request.argument ? ENOTTY : EFAULT);
    if (len)
        memcpy(request.argument, argument, len);
    int fd = ask_simulator(&request, &answer, O_CLOEXEC);
    if (fd < 0)
        return -1;
    close(fd);
    device->header_len = answer.header_len;
    device->agents = answer.agents;
    if (len && (_IOC_DIR(number) & _IOC_READ))
        memcpy(argument, answer.argument, len);
    return 0;
}

static int wait_for(int fd, short events)
{
    return poll(&(struct pollfd){.fd = fd, .events = events}, 1, -1);
}

/* The kernel gives EIO once an adapter is gone. */
static ssize_t receive(int fd, void *buffer, size_t room, int flags)
{
    ssize_t len = recv(fd, buffer, room, flags | MSG_DONTWAIT | MSG_TRUNC);
    return len == 0 || (len < 0 && errno == ECONNRESET) ? fail(EIO) : len;
}

/* For the pieces of a record, which are sure to come. */
static ssize_t await(int fd, void *buffer, size_t room, int flags)
{
    ssize_t len;
    while ((len = receive(fd, buffer, room, flags)) < 0 && errno == EAGAIN)
        wait_for(fd, POLLIN);
    return len;
}

/* A record that does not fit stays queued. Its header is given, to say how much room it needs. */
static ssize_t read_long_record(struct device *device, int fd, char *buffer, size_t room)
{
    size_t total = device->announced;
    if (room < total) {
        ssize_t first = await(fd, buffer, room, MSG_PEEK);
        return first < 0 ? -1 : fail((size_t)first > room ? EINVAL : ENOSPC);
    }
    device->announced = 0;
    for (size_t done = 0; done < total;) {
        ssize_t len = await(fd, buffer + done, total - done, 0);
        if (len < 0)
            return -1;
        done += (size_t)len;
    }
    return (ssize_t)total;
}

static ssize_t read_record(struct device *device, int fd, void *buffer, size_t room)
{
    if (!device->announced) {
        if (room < device->header_len + device->max_mad_len) {
            ssize_t next = receive(fd, buffer, room, MSG_PEEK);
            if (next < 0 || (size_t)next > room)
                return next < 0 ? -1 : fail(EINVAL);
        }
        ssize_t len = receive(fd, buffer, room, 0);
        if (len != (ssize_t)sizeof device->announced)
            return len;
        memcpy(&device->announced, buffer, sizeof device->announced);
    }
    return read_long_record(device, fd, buffer, room);
}

static ssize_t read_device(struct device *device, int fd, void *buffer, size_t room)
{
    if (room < device->header_len)
        return fail(EINVAL);
    for (;;) {
        pthread_mutex_lock(&device->reading);
        ssize_t len = read_record(device, fd, buffer, room);
        pthread_mutex_unlock(&device->reading);
        if (len >= 0 || errno != EAGAIN || (fcntl(fd, F_GETFL) & O_NONBLOCK))
            return len;
        if (wait_for(fd, POLLIN) < 0)
            return -1;
    }
}

/* The kernel never refuses a write for want of room, and the simulator never stops reading. */
static bool transmit(int fd, const void *bytes, size_t len)
{
    while (send(fd, bytes, len, MSG_NOSIGNAL) < 0) {
        if (errno != EAGAIN && errno != EINTR)
            return false;
        wait_for(fd, POLLOUT);
    }
    return true;
}

/* Whether the flag that lets a MAD be longer than a packet is set. */
static bool is_rmpp_active(const uint8_t *mad)
{
    return mad[24] != 0 && (mad[26] & 1);
}

static ssize_t write_device(struct device *device, int fd, const uint8_t *record, size_t len)
{
    size_t piece = device->header_len + device->max_mad_len;
    uint32_t agent, total = (uint32_t)len;
    if (len < device->header_len + MIN_MAD_LEN || len > MAX_RECORD_LEN ||
        (len > piece && !is_rmpp_active(record + device->header_len)))
        return fail(EINVAL);
    memcpy(&agent, record, sizeof agent);
    if (agent >= 32 || !(device->agents >> agent & 1))
        return fail(agent >= 32 ? EINVAL : EIO);

    pthread_mutex_lock(&device->writing);
    bool is_sent = len <= piece || transmit(fd, &total, sizeof total);
    for (size_t done = 0; is_sent && done < len; done += piece)
        is_sent = transmit(fd, record + done, len - done < piece ? len - done : piece);
    pthread_mutex_unlock(&device->writing);
    return is_sent ? (ssize_t)len : fail(EIO);
}

REPLACE(ssize_t, read, (int fd, void *buffer, size_t room))
{
    struct device *device = find(fd);
    return device ? read_device(device, fd, buffer, room) : NEXT(read)(fd, buffer, room);
}

REPLACE(ssize_t, __read_chk, (int fd, void *buffer, size_t room, size_t size))
{
    struct device *device = room <= size ? find(fd) : NULL;
    return device ? read_device(device, fd, buffer, room) : NEXT(__read_chk)(fd, buffer, room, size);
}

REPLACE(ssize_t, write, (int fd, const void *bytes, size_t len))
{
    struct device *device = find(fd);
    return device ? write_device(device, fd, bytes, len) : NEXT(write)(fd, bytes, len);
}

REPLACE(int, ioctl, (int fd, unsigned long number, ...))
{
    va_list rest;
    va_start(rest, number);
    void *argument = va_arg(rest, void *);
    va_end(rest);
    struct device *device = _IOC_TYPE(number) == UMAD_IOCTL_TYPE ? find(fd) : NULL;
    return device ? control(device, number, argument) : NEXT(ioctl)(fd, number, argument);
}

REPLACE(int, close, (int fd))
{
    doubt(fd);
    return NEXT(close)(fd);
}

REPLACE(int, dup2, (int from, int to))
{
    doubt(to);
    return NEXT(dup2)(from, to);
}

REPLACE(int, dup3, (int from, int to, int flags))
{
    doubt(to);
    return NEXT(dup3)(from, to, flags);
}

static void doubt_range(unsigned first, unsigned last)
{
    for (unsigned fd = first; fd <= last && fd < MAX_DESCRIPTORS; fd++)
        doubt((int)fd);
}

REPLACE(int, close_range, (unsigned first, unsigned last, int flags))
{
    doubt_range(first, last);
    __typeof__(&our_close_range) next_close_range = NEXT(close_range);
    return next_close_range ? next_close_range(first, last, flags) : fail(ENOSYS);
}

REPLACE(void, closefrom, (int first))
{
    doubt_range(first < 0 ? 0 : (unsigned)first, MAX_DESCRIPTORS);
    NEXT(closefrom)(first);
}

/* A signal handler may call these, and must not be the first to look them up. */
__attribute__((constructor)) static void look_up_early(void)
{
    int error = errno;
    our_read(-1, NULL, 0);
    our_write(-1, NULL, 0);
    our_close(-1);
    errno = error;
}

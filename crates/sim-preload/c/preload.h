/*
 * Shows a program the simulator's directory in place of the RDMA parts of /sys and /dev.
 *
 * An open device is a SOCK_SEQPACKET connection to the simulator, so poll, select, epoll and fork
 * need no help. A connection begins with a request and its answer. An ioctl has a connection of its
 * own, since another thread may be reading the device's.
 *
 * After that, each message is one record of the kernel's umad interface. A record that is longer
 * than one MAD is announced by a message of four bytes, its length, and follows in pieces.
 */
#ifndef FABWATCH_PRELOAD_H
#define FABWATCH_PRELOAD_H

#ifndef _GNU_SOURCE
#define _GNU_SOURCE
#endif

#include <dlfcn.h>
#include <errno.h>
#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>
#include <string.h>

enum request_kind { OPEN_UMAD = 1, OPEN_ISSM, OPEN_EVENTS, CONTROL };

struct request {
    uint32_t kind;
    /* For CONTROL: whose device, the ioctl's number, and its argument. */
    uint32_t client;
    uint32_t number;
    uint8_t argument[40];
};

struct answer {
    uint32_t error;
    uint32_t client;
    uint32_t header_len;
    uint32_t max_mad_len;
    /* A bit for each registered agent. */
    uint32_t agents;
    uint8_t argument[40];
};

/* NULL if the program is not under the simulator. */
const char *simulator_directory(void);

/* Returns the connection, or -1 with errno set. `flags` are those of open. */
int ask_simulator(const struct request *request, struct answer *answer, int flags);

int open_umad(int flags);

static inline int fail(int error)
{
    errno = error;
    return -1;
}

/*
 * Defines the library's symbol `name`. The C name differs, so that no prototype, macro or
 * large-file renaming of the system's headers applies to it.
 */
#define REPLACE(type, name, parameters)                                                            \
    __attribute__((visibility("default"))) type our_##name parameters __asm__(#name);              \
    type our_##name parameters

/* The function that `name` would have been without this library. */
#define NEXT(name)                                                                                 \
    ({                                                                                             \
        static void *_Atomic next;                                                                 \
        if (!next)                                                                                 \
            next = dlsym(RTLD_NEXT, #name);                                                        \
        (__typeof__(&our_##name))next;                                                             \
    })

#endif

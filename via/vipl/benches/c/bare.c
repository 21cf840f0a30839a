/*
 * The limits: no descriptors, checks or locks. "shm" is a ring of slots, each a sequence word and
 * a payload, or for long messages of 16 pieces of 64 KiB. "tcp" spins on a socket.
 */
#include "measure.h"

#include <errno.h>
#include <netinet/in.h>
#include <netinet/tcp.h>
#include <sys/mman.h>

enum { SLOTS = 1024, SLOT = 128, PIECES = 16, PIECE = 65536 };

typedef struct {
    _Alignas(128) unsigned long taken;
    struct {
        _Alignas(SLOT) unsigned long sequence;
        char payload[SLOT - 8];
    } slots[SLOTS];
    _Alignas(4096) char pieces[PIECES][PIECE];
} Ring;

static Ring *rings;
static unsigned long written, room, taken;
static char *outgoing, *incoming;
static int tcp = -1;

/* Before main, so that both processes inherit it. */
__attribute__((constructor)) static void map_rings(void) {
    int flags = MAP_SHARED | MAP_ANONYMOUS;
    rings = mmap(NULL, 2 * sizeof *rings, PROT_READ | PROT_WRITE, flags, -1, 0);
}

static void open_link(void) {
    outgoing = aligned_alloc(4096, (size + 4095) / 4096 * 4096);
    incoming = aligned_alloc(4096, (size + 4095) / 4096 * 4096);
    require(outgoing && incoming && rings != MAP_FAILED, "allocate");
    memset(outgoing, 1, size);
    if (strcmp(transport, "tcp") != 0)
        return;
    struct sockaddr_in own = {.sin_family = AF_INET, .sin_addr = {htonl(INADDR_LOOPBACK)}}, other;
    socklen_t length = sizeof own;
    int on = 1;
    tcp = socket(AF_INET, SOCK_STREAM, 0);
    require(bind(tcp, (struct sockaddr *)&own, length) == 0 && (side == 0 || listen(tcp, 1) == 0) &&
                getsockname(tcp, (struct sockaddr *)&own, &length) == 0,
            "listen");
    exchange(&own, &other, length);
    if (side == 0)
        require(connect(tcp, (struct sockaddr *)&other, length) == 0, "connect");
    else
        tcp = accept(tcp, NULL, NULL);
    require(setsockopt(tcp, IPPROTO_TCP, TCP_NODELAY, &on, sizeof on) == 0, "set TCP_NODELAY");
}

static void spin_on_socket(int sends) {
    for (size_t done = 0; done < size;) {
        ssize_t moved = sends ? send(tcp, outgoing + done, size - done, MSG_DONTWAIT)
                              : recv(tcp, incoming + done, size - done, MSG_DONTWAIT);
        require(moved > 0 || (moved < 0 && errno == EAGAIN), "use the socket");
        done += moved > 0 ? (size_t)moved : 0;
    }
}

static void send_message(void) {
    Ring *ring = &rings[side];
    int small = size <= SLOT - 8;
    if (tcp >= 0)
        spin_on_socket(1);
    for (size_t done = 0; tcp < 0 && done < size; done += PIECE) {
        while (written == room)
            room = __atomic_load_n(&ring->taken, __ATOMIC_ACQUIRE) + (small ? SLOTS : PIECES);
        char *place = small ? ring->slots[written % SLOTS].payload : ring->pieces[written % PIECES];
        memcpy(place, outgoing + done, size - done < PIECE ? size - done : PIECE);
        __atomic_store_n(&ring->slots[written % SLOTS].sequence, written + 1, __ATOMIC_RELEASE);
        written++;
    }
}

static void receive_message(void) {
    Ring *ring = &rings[!side];
    int small = size <= SLOT - 8;
    if (tcp >= 0)
        spin_on_socket(0);
    for (size_t done = 0; tcp < 0 && done < size; done += PIECE) {
        while (__atomic_load_n(&ring->slots[taken % SLOTS].sequence, __ATOMIC_ACQUIRE) <= taken) {
        }
        char *place = small ? ring->slots[taken % SLOTS].payload : ring->pieces[taken % PIECES];
        memcpy(incoming + done, place, size - done < PIECE ? size - done : PIECE);
        if (++taken % 64 == 0 || !small)
            __atomic_store_n(&ring->taken, taken, __ATOMIC_RELEASE);
    }
}

static void finish_sends(void) {}

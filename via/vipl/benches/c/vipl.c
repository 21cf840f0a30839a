/*
 * This provider, through its C interface. The transport is shm or tcp, followed by any of
 * +reception, +cq (poll a completion queue), +wait (use the blocking calls) and +idle (1,000 idle
 * connections beside the busy one).
 */
#include "../../tests/c/support.h"
#include "measure.h"

/* A VI has no flow control, so a streaming receiver says when it has posted more receives. */
enum { SENDS = 256, RECEIVES = 2048, CREDIT = 512, IDLE = 1000 };

static Host host;
static VIP_VI_HANDLE vi;
static VIP_CQ_HANDLE cq;
static VIP_DESCRIPTOR *sends, *spent;
static long posted, finished, received, allowed = RECEIVES - 1;
static long send_window, entries[2];
static int waits;

static VIP_VI_HANDLE connect_vi(VIP_RELIABILITY_LEVEL level, const char *name) {
    VIP_VI_HANDLE made = make_vi(&host, level, cq);
    if (side == 1)
        serve(&host, made, name);
    else
        OK(call(&host, made, address_of(&host, NULL, name)));
    return made;
}

static void open_link(void) {
    char name[32];
    setenv("VIPL_TRANSPORT", strncmp(transport, "tcp", 3) == 0 ? "tcp" : "shm", 1);
    snprintf(name, sizeof name, "bench %d", side == 1 ? getpid() : getppid());
    open_host(&host, 2 * size + 64 * (SENDS + RECEIVES + 128));
    char *outgoing = cut(&host, (size + 4095) / 4096 * 4096), *incoming = cut(&host, size);
    memset(outgoing, 1, size);
    if (strstr(transport, "+cq"))
        OK(VipCreateCQ(host.nic, SENDS + RECEIVES, &cq));
    VIP_RELIABILITY_LEVEL level = strstr(transport, "+reception") ? VIP_SERVICE_RELIABLE_RECEPTION
                                                                  : VIP_SERVICE_RELIABLE_DELIVERY;
    for (int idle = 0; idle < IDLE && strstr(transport, "+idle"); idle++)
        connect_vi(level, name);
    vi = connect_vi(level, name);

    waits = strstr(transport, "+wait") != NULL;
    send_window = streaming ? SENDS : 4;
    sends = cut(&host, 0);
    for (int at = 0; at < SENDS; at++)
        message(&host, outgoing, streaming && side == 1 ? 0 : size);
    for (int at = 0; at < (streaming ? RECEIVES : 4); at++)
        OK(VipPostRecv(vi, message(&host, incoming, size), host.memory));
    if (strstr(transport, "+idle"))
        usleep(40000); /* until they count as idle */
    exchange(name, name, sizeof name);
}

static inline VIP_DESCRIPTOR *dequeue(VIP_BOOLEAN is_receive) {
    VIP_DESCRIPTOR *descriptor;
    VIP_RETURN result;
    if (waits) {
        OK((is_receive ? VipRecvWait : VipSendWait)(vi, PATIENCE, &descriptor));
        return descriptor;
    }
    while (cq && entries[is_receive] == 0) {
        VIP_VI_HANDLE which;
        VIP_BOOLEAN queue;
        if (VipCQDone(cq, &which, &queue) == VIP_SUCCESS)
            entries[queue]++;
    }
    entries[is_receive]--;
    do
        result = is_receive ? VipRecvDone(vi, &descriptor) : VipSendDone(vi, &descriptor);
    while (result == VIP_NOT_DONE);
    OK(result);
    return descriptor;
}

static inline void post_send(void) {
    OK(VipPostSend(vi, &sends[posted++ & (send_window - 1)], host.memory));
    if (posted - finished == send_window) {
        dequeue(VIP_FALSE);
        finished++;
    }
}

static inline void take_receive(void) {
    if (spent)
        OK(VipPostRecv(vi, spent, host.memory));
    spent = dequeue(VIP_TRUE);
}

static void send_message(void) {
    if (streaming && posted == allowed) {
        take_receive();
        allowed += CREDIT;
    }
    post_send();
}

static void receive_message(void) {
    take_receive();
    if (streaming && ++received % CREDIT == 0)
        post_send();
}

static void finish_sends(void) {
    for (; finished < posted; finished++)
        dequeue(VIP_FALSE);
}

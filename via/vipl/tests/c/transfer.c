/*
 * Two processes exchange checked data both ways at once.
 *
 *     transfer serve|call|peer HOST MEBIBYTES
 *
 * With 0 mebibytes it goes on until the other side vanishes, and then checks that it was told.
 */
#include "support.h"

enum { DEPTH = 4, WORDS = 1 << 17 };

static Host host;
static VIP_VI_HANDLE vi;
static VIP_DESCRIPTOR *sends[DEPTH];

/* Lengths on both sides of the eager limit, which add up to a mebibyte in each pair. */
static VIP_UINT32 words_in(VIP_UINT64 number) {
    VIP_UINT32 part = (VIP_UINT32)(number / 2 * 7919 % WORDS);
    return number % 2 ? WORDS - part : part;
}

static VIP_UINT64 word(VIP_UINT64 number, VIP_UINT64 at) {
    return (number << 20 | at) * 0x9E3779B97F4A7C15;
}

static void post_send(VIP_UINT64 number) {
    VIP_DESCRIPTOR *send = sends[number % DEPTH];
    VIP_UINT64 *words = send->DS[0].Local.Data.Address;
    for (VIP_UINT32 at = 0, count = words_in(number); at < count; at++)
        words[at] = word(number, at);
    send->CS.Length = send->DS[0].Local.Length = 8 * words_in(number);
    OK(VipPostSend(vi, send, host.memory));
}

static void connect_as(const char *role, char *name) {
    Address local = address_of(&host, NULL, "transfer");
    Address remote = address_of(&host, name, "transfer");
    VIP_VI_ATTRIBUTES attributes;
    if (strcmp(role, "serve") == 0) {
        serve(&host, vi, "transfer");
    } else if (strcmp(role, "call") == 0) {
        OK(call(&host, vi, remote));
    } else {
        OK(VipConnectPeerRequest(vi, &local.net, &remote.net, PATIENCE));
        OK(VipConnectPeerWait(vi, &attributes));
    }
}

static void check_the_loss(void) {
    int flushed = 0;
    VIP_DESCRIPTOR *done;
    EXPECT(await_fault(&host, 0)->ErrorCode, VIP_ERROR_CONN_LOST);
    EXPECT(state_of(vi), VIP_STATE_ERROR);
    while (VipRecvDone(vi, &done) != VIP_NOT_DONE && done)
        flushed += (done->CS.Status & VIP_STATUS_DESC_FLUSHED_ERROR) != 0;
    EXPECT(VipRecvDone(vi, &done), VIP_DESCRIPTOR_ERROR);
    EXPECT(flushed > 0, 1);
    puts("flushed and lost");
}

int main(int argc, char **argv) {
    EXPECT(argc, 4);
    VIP_UINT64 count = 2 * strtoul(argv[3], NULL, 10), number;
    open_host(&host, 4 * DEPTH * (8 * WORDS + 64));
    vi = make_vi(&host, VIP_SERVICE_RELIABLE_DELIVERY, NULL);
    /* A side is at most DEPTH ahead of what it has received, so the other is at most twice that. */
    for (int at = 0; at < 3 * DEPTH; at++)
        OK(VipPostRecv(vi, message(&host, cut(&host, 8 * WORDS), 8 * WORDS), host.memory));
    for (int at = 0; at < DEPTH; at++)
        sends[at] = message(&host, cut(&host, 8 * WORDS), 0);
    connect_as(argv[1], argv[2]);

    for (number = 0; number < DEPTH; number++)
        post_send(number);
    for (number = 0; count == 0 || number < count; number++) {
        VIP_DESCRIPTOR *done;
        if (VipSendWait(vi, PATIENCE, &done) || VipRecvWait(vi, PATIENCE, &done))
            break;
        const VIP_UINT64 *words = done->DS[0].Local.Data.Address;
        EXPECT(done->CS.Length, 8 * words_in(number));
        for (VIP_UINT32 at = 0; at < done->CS.Length / 8; at++)
            EXPECT(words[at], word(number, at));
        OK(VipPostRecv(vi, done, host.memory));
        if (count == 0 || number + DEPTH < count)
            post_send(number + DEPTH);
        if (number == 16) {
            puts("under way");
            fflush(stdout);
        }
    }
    if (count == 0)
        check_the_loss();
    else
        EXPECT(number, count);
    close_host(&host);
    return 0;
}

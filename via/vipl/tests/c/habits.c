/* What existing programs do beyond the letter of the specification, with VIPL_COMPAT on or off. */
#include "support.h"

#include <pthread.h>
#include <sys/resource.h>

#define RR VIP_SERVICE_RELIABLE_RECEPTION

static Host a, b;
static VIP_DESCRIPTOR *done;
static int lax;

static void vendors_device_names(void) {
    const char *names[] = {"VINIC0",      "nic0",        "/dev/clanvi0",
                           "/dev/via_lo", "/etc/via_lo", "/dev/via_eth0"};
    for (int at = 0; at < 6; at++) {
        VIP_NIC_HANDLE nic;
        OK(VipOpenNic(names[at], &nic));
        OK(VipCloseNic(nic));
    }
    VIP_NIC_HANDLE second;
    EXPECT(VipOpenNic("VINIC1", &second), VIP_INVALID_PARAMETER); /* ends a search by number */
    Address unset = {.bytes = {0}};
    OK(VipNSGetHostByName(a.nic, "localhost", &unset.net, 0));
    EXPECT(unset.net.HostAddressLen, 6);
}

static void spinning_on_the_last_word(VIP_VI_HANDLE from, VIP_VI_HANDLE to) {
    enum { WORDS = 200001 };
    int *source = cut(&a, 4 * WORDS), *target = cut(&b, 4 * WORDS);
    VIP_DESCRIPTOR *write = rdma(&a, VIP_CONTROL_OP_RDMAWRITE, source, 4 * WORDS, target, b.memory);
    OK(VipPostRecv(to, message(&b, b.arena, 0), b.memory));
    for (int round = 1; round <= 20; round++) {
        for (int at = 0; at < WORDS; at++)
            source[at] = round;
        EXPECT(VipRecvDone(to, &done), VIP_NOT_DONE); /* it seems to be polling */
        OK(VipPostSend(from, write, a.memory));       /* with its status still set */
        while (__atomic_load_n(&target[WORDS - 1], __ATOMIC_ACQUIRE) != round)
            sched_yield();
        for (int at = WORDS - 1; at >= 0; at--)
            EXPECT(target[at], round);
        OK(VipSendWait(from, PATIENCE, &done));
    }
    OK(VipPostSend(from, message(&a, a.arena, 0), a.memory));
    OK(VipSendWait(from, PATIENCE, &done));
    OK(VipRecvWait(to, PATIENCE, &done));
}

static void registering_for_each_message(VIP_VI_HANDLE from, VIP_VI_HANDLE to) {
    VIP_MEM_ATTRIBUTES rights = {a.tag, VIP_FALSE, VIP_FALSE};
    VIP_DESCRIPTOR *send = message(&a, NULL, 5), *receive = message(&b, cut(&b, 5), 5);
    receive->CS.Control = VIP_CONTROL_IMMEDIATE;
    for (int round = 0; round < 200; round++) {
        char *block = malloc(8), *odd = block + 3;
        EXPECT(block != NULL, 1);
        memset(odd, round, 5);
        send->DS[0].Local.Data.Address = odd;
        OK(VipRegisterMem(a.nic, odd, 5, &rights, &send->DS[0].Local.Handle));
        EXPECT(send->DS[0].Local.Handle != 0, 1);
        OK(VipPostRecv(to, receive, b.memory));
        OK(VipPostSend(from, send, a.memory));
        OK(VipSendWait(from, PATIENCE, &done));
        OK(VipRecvDone(to, &done));
        EXPECT(memcmp(receive->DS[0].Local.Data.Address, odd, 5), 0);
        OK(VipDeregisterMem(a.nic, odd, send->DS[0].Local.Handle));
        free(block);
    }
}

static long sleeps(void) {
    struct rusage usage;
    OK(getrusage(RUSAGE_SELF, &usage));
    return usage.ru_nvcsw;
}

/* Sooner or later a whole wait must pass with no thread woken, and none spinning. */
static void sleeping_wholly(VIP_VI_HANDLE vi) {
    OK(VipPostRecv(vi, message(&a, a.arena, 0), a.memory));
    for (int tries = 0;; tries++) {
        long before = sleeps();
        double used = seconds(CLOCK_PROCESS_CPUTIME_ID);
        EXPECT(VipRecvWait(vi, 400, &done), VIP_TIMEOUT);
        /* The wait itself makes the connection active for a few ticks, of 100 in this time. */
        if (sleeps() - before < 20 && seconds(CLOCK_PROCESS_CPUTIME_ID) - used < 0.02)
            break;
        EXPECT(tries < 50, 1);
    }
}

static void segments_past_their_region(VIP_VI_HANDLE from, VIP_VI_HANDLE to) {
    OK(VipPostRecv(to, message(&b, b.arena + b.size - 8, 100), b.memory));
    OK(VipPostSend(from, message(&a, a.arena, 8), a.memory));
    EXPECT(VipRecvWait(to, PATIENCE, &done), lax ? VIP_SUCCESS : VIP_DESCRIPTOR_ERROR);
    EXPECT(VipSendWait(from, PATIENCE, &done), lax ? VIP_SUCCESS : VIP_DESCRIPTOR_ERROR);
}

static void outrunning_the_receives(VIP_VI_HANDLE from, VIP_VI_HANDLE to) {
    VIP_DESCRIPTOR *receive = message(&b, cut(&b, 100), 100);
    for (size_t length = 0; length < 100; length++)
        OK(VipPostSend(from, message(&a, a.arena, length), a.memory));
    for (int length = 0; length < 100; length++) {
        usleep(length % 25 ? 0 : 20000);
        OK(VipPostRecv(to, receive, b.memory));
        OK(VipRecvWait(to, PATIENCE, &done));
        EXPECT(done->CS.Length, length);
    }
}

static void null_tags(void) {
    VIP_VI_ATTRIBUTES attributes = vi_attributes(&b, RR);
    VIP_VI_HANDLE from = make_vi(&a, RR, NULL), to;
    VIP_MEM_HANDLE memory;
    int flag = 0, *one = cut(&a, sizeof flag);
    attributes.Ptag = NULL;
    EXPECT(VipCreateVi(b.nic, &attributes, NULL, NULL, &to), lax ? VIP_SUCCESS : VIP_INVALID_PTAG);
    EXPECT(VipRegisterMem(b.nic, &flag, sizeof flag, NULL, &memory),
           lax ? VIP_SUCCESS : VIP_INVALID_PARAMETER);
    if (!lax)
        return;
    join(&a, from, &b, to);
    *one = 1;
    VIP_UINT16 control = VIP_CONTROL_OP_RDMAWRITE | VIP_CONTROL_IMMEDIATE;
    OK(VipPostRecv(to, message(&b, b.arena, 0), b.memory)); /* under a real tag */
    OK(VipPostSend(from, rdma(&a, control, one, sizeof flag, &flag, memory), a.memory));
    OK(VipRecvWait(to, PATIENCE, &done));
    EXPECT(flag, 1);
    OK(VipDeregisterMem(b.nic, &flag, memory));
}

static void destroying_with_descriptors_queued(void) {
    Host host;
    open_host(&host, 4096);
    VIP_VI_HANDLE vi = make_vi(&host, RR, NULL);
    OK(VipDisconnect(vi));
    OK(VipPostRecv(vi, message(&host, host.arena, 0), host.memory));
    EXPECT(VipDestroyVi(vi), lax ? VIP_SUCCESS : VIP_INVALID_STATE);
    free(host.arena);
    OK(VipCloseNic(host.nic));
}

static void *calling_by_a_long_name(void *vi) {
    char name[65] = {0};
    memset(name, 'x', 64);
    Address local = address_of(&b, NULL, name), server = address_of(&a, NULL, "short");
    VIP_VI_ATTRIBUTES attributes;
    while (VipConnectRequest(vi, &local.net, &server.net, PATIENCE, &attributes) == VIP_NO_MATCH)
        usleep(1000);
    return NULL;
}

static void leaving_40_bytes_for_an_address(void) {
    Address local = address_of(&a, NULL, "short"), remote = {.bytes = {0}};
    VIP_VI_ATTRIBUTES attributes;
    VIP_CONN_HANDLE request;
    pthread_t caller;
    OK(pthread_create(&caller, NULL, calling_by_a_long_name, make_vi(&b, RR, NULL)));
    OK(VipConnectWait(a.nic, &local.net, PATIENCE, &remote.net, &attributes, &request));
    OK(VipConnectReject(request));
    OK(pthread_join(caller, NULL));
    EXPECT(remote.net.DiscriminatorLen, lax ? 30 : 64);
    EXPECT(remote.bytes[39], 'x');
    EXPECT(remote.bytes[40], lax ? 0 : 'x');
}

int main(void) {
    lax = getenv("VIPL_COMPAT") != NULL;
    open_host(&a, 1 << 20);
    open_host(&b, 1 << 20);
    VIP_VI_HANDLE from = make_vi(&a, RR, NULL), to = make_vi(&b, RR, NULL);
    join(&a, from, &b, to);
    vendors_device_names();
    spinning_on_the_last_word(from, to);
    registering_for_each_message(from, to);
    sleeping_wholly(from);
    segments_past_their_region(from, to);
    if (lax)
        outrunning_the_receives(from, to);
    leaving_40_bytes_for_an_address();
    null_tags();
    destroying_with_descriptors_queued();
    close_host(&a);
    close_host(&b);
    return 0;
}

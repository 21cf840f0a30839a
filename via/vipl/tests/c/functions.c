/* Every function, with its errors, on whichever transport the environment picks. */
#include "support.h"

#define INVALID(call) EXPECT(call, VIP_INVALID_PARAMETER)
#define RD VIP_SERVICE_RELIABLE_DELIVERY
#define RECEIVED (VIP_STATUS_DONE | VIP_STATUS_OP_RECEIVE)

static Host a, b;
static VIP_DESCRIPTOR *done;
static VIP_VI_ATTRIBUTES peer;

static void nics_and_names(void) {
    VIP_NIC_HANDLE nic;
    INVALID(VipOpenNic("no such device", &nic));
    EXPECT(a.nic != b.nic && a.limits.ThreadSafe && strcmp(a.limits.Name, "VINIC") == 0, 1);
    EXPECT(a.limits.NicAddressLen, 6);
    EXPECT(a.limits.MaxSegmentsPerDesc, 252);
    EXPECT(a.limits.MaxTransferSize, 64 << 20);
    EXPECT(a.limits.ReliabilityLevelSupport << 4 | a.limits.RDMAReadSupport, 0x76);
    VIP_AUTODISCOVERY_LIST list = {9, NULL, 9};
    OK(VipQuerySystemManagementInfo(a.nic, VIP_SMI_AUTODISCOVERY, &list));
    EXPECT(list.NumAdAddrs, 0);
    INVALID(VipQuerySystemManagementInfo(a.nic, 2, &list));

    OK(VipNSInit(a.nic, NULL));
    Address own = address_of(&a, "localhost", ""), given = address_of(&a, "127.1.2.3:258", "");
    EXPECT(memcmp(own.bytes + 4, a.limits.LocalNicAddress, 6), 0);
    EXPECT(memcmp(given.bytes + 4, "\x7F\1\2\3\1\2", 6), 0);
    EXPECT(VipNSGetHostByName(a.nic, "localhost", &given.net, 99), VIP_ERROR_NAMESERVICE);
    EXPECT(VipNSGetHostByName(a.nic, "localhost:x", &given.net, 0), VIP_ERROR_NAMESERVICE);
    char name[256];
    VIP_ULONG length = 2;
    INVALID(VipNSGetHostByAddr(a.nic, &own.net, name, &length));
    length = sizeof name;
    OK(VipNSGetHostByAddr(a.nic, &own.net, name, &length));
    EXPECT(length, strlen(name));
    given = address_of(&a, name, "");
    EXPECT(memcmp(given.bytes, own.bytes, 10), 0);
    given.net.HostAddressLen = 5;
    INVALID(VipNSGetHostByName(a.nic, name, &given.net, 0));
    OK(VipNSShutdown(a.nic));
}

static void tags_and_memory(void) {
    char bytes[9] = {0};
    VIP_MEM_HANDLE memory;
    VIP_MEM_ATTRIBUTES rights = {b.tag, VIP_TRUE, VIP_FALSE}, seen;
    EXPECT(VipRegisterMem(a.nic, bytes, 9, &rights, &memory), VIP_INVALID_PTAG);
    OK(VipCreatePtag(a.nic, &rights.Ptag));
    VIP_PROTECTION_HANDLE tag = rights.Ptag;
    INVALID(VipRegisterMem(a.nic, bytes, 0, &rights, &memory));
    INVALID(VipRegisterMem(a.nic, NULL, 9, &rights, &memory));
    INVALID(VipRegisterMem(a.nic, bytes, 9, NULL, &memory));
    OK(VipRegisterMem(a.nic, bytes + 1, 8, &rights, &memory));
    EXPECT(VipDestroyPtag(a.nic, tag), VIP_ERROR_RESOURCE);
    rights = (VIP_MEM_ATTRIBUTES){a.tag, VIP_FALSE, VIP_TRUE};
    OK(VipSetMemAttributes(a.nic, bytes + 1, memory, &rights));
    OK(VipQueryMem(a.nic, bytes + 1, memory, &seen));
    EXPECT(seen.Ptag == a.tag && !seen.EnableRdmaWrite && seen.EnableRdmaRead, 1);
    OK(VipDestroyPtag(a.nic, tag));
    INVALID(VipDestroyPtag(a.nic, tag));
    rights.Ptag = tag;
    EXPECT(VipSetMemAttributes(a.nic, bytes + 1, memory, &rights), VIP_INVALID_PTAG);
    INVALID(VipDeregisterMem(a.nic, bytes, memory));
    OK(VipDeregisterMem(a.nic, bytes + 1, memory));
    INVALID(VipQueryMem(a.nic, bytes + 1, memory, &seen));
}

static void idle_vis(void) {
    VIP_VI_HANDLE vi = make_vi(&a, RD, NULL), unmade;
    VIP_VI_ATTRIBUTES good = vi_attributes(&a, RD), bad[4] = {good, good, good, good};
    bad[0].ReliabilityLevel = 3;
    bad[1].MaxTransferSize++;
    bad[2].Ptag = NULL;
    bad[3].ReliabilityLevel = VIP_SERVICE_UNRELIABLE;
    const VIP_RETURN codes[] = {VIP_INVALID_RELIABILITY_LEVEL, VIP_INVALID_MTU, VIP_INVALID_PTAG,
                                VIP_INVALID_RDMAREAD};
    for (int at = 0; at < 4; at++) {
        EXPECT(VipCreateVi(a.nic, &bad[at], NULL, NULL, &unmade), codes[at]);
        EXPECT(VipSetViAttributes(vi, &bad[at]), codes[at]);
    }
    good.MaxTransferSize = 100;
    OK(VipSetViAttributes(vi, &good));

    VIP_DESCRIPTOR *receive = message(&a, a.arena, 1);
    OK(VipPostRecv(vi, receive, a.memory));
    INVALID(VipPostRecv(vi, NULL, a.memory));
    VIP_VI_STATE state;
    VIP_BOOLEAN no_sends, no_receives;
    OK(VipQueryVi(vi, &state, &peer, &no_sends, &no_receives));
    EXPECT(state == VIP_STATE_IDLE && no_sends && !no_receives, 1);
    EXPECT(peer.MaxTransferSize == 100 && peer.Ptag == a.tag, 1);
    EXPECT(VipRecvDone(vi, &done), VIP_NOT_DONE);
    EXPECT(VipRecvWait(vi, 5, &done), VIP_TIMEOUT);
    EXPECT(VipDestroyVi(vi), VIP_INVALID_STATE);
    OK(VipDisconnect(vi));
    EXPECT(VipRecvDone(vi, &done), VIP_DESCRIPTOR_ERROR);
    EXPECT(done == receive && done->CS.Status == (RECEIVED | VIP_STATUS_DESC_FLUSHED_ERROR), 1);
    EXPECT(VipRecvDone(vi, &done), VIP_DESCRIPTOR_ERROR);
    EXPECT(done, NULL);
    OK(VipDestroyVi(vi));
}

static void *call_twice(void *vi) {
    Address server = address_of(&b, NULL, "server");
    EXPECT(call(&a, vi, server), VIP_REJECT);
    OK(call(&a, vi, server));
    return NULL;
}

static void client_and_server(void) {
    VIP_VI_HANDLE client = make_vi(&a, RD, NULL), server = make_vi(&b, RD, NULL);
    Address local = address_of(&b, NULL, "server"), caller = address_of(&a, NULL, "caller"), remote;
    VIP_CONN_HANDLE request;
    EXPECT(VipConnectWait(b.nic, &local.net, 1, &remote.net, &peer, &request), VIP_TIMEOUT);
    EXPECT(VipConnectRequest(client, &caller.net, &local.net, PATIENCE, &peer), VIP_NO_MATCH);
    INVALID(VipConnectRequest(client, &caller.net, &local.net, 0, &peer));

    pthread_t thread;
    OK(pthread_create(&thread, NULL, call_twice, client));
    OK(VipConnectWait(b.nic, &local.net, VIP_INFINITE, &remote.net, &peer, &request));
    OK(VipConnectReject(request));
    INVALID(VipConnectReject(request));
    OK(VipConnectWait(b.nic, &local.net, ~0UL, &remote.net, &peer, &request));
    EXPECT(memcmp(remote.bytes, caller.bytes, 4 + 6 + 6), 0);
    EXPECT(peer.ReliabilityLevel == RD && peer.EnableRdmaWrite, 1);
    VIP_VI_HANDLE unlike = make_vi(&b, VIP_SERVICE_UNRELIABLE, NULL);
    EXPECT(VipConnectAccept(request, unlike), VIP_INVALID_RELIABILITY_LEVEL);
    VIP_VI_ATTRIBUTES other_service = vi_attributes(&b, RD);
    other_service.QoS = &thread;
    OK(VipSetViAttributes(unlike, &other_service));
    EXPECT(VipConnectAccept(request, unlike), VIP_INVALID_QOS);
    OK(VipConnectAccept(request, server));
    INVALID(VipConnectAccept(request, unlike));
    OK(pthread_join(thread, NULL));
    EXPECT(state_of(client) == VIP_STATE_CONNECTED && state_of(server) == VIP_STATE_CONNECTED, 1);
    EXPECT(VipDestroyVi(client), VIP_INVALID_STATE);

    /* With no receive posted. */
    OK(VipPostSend(client, message(&a, a.arena, 1), a.memory));
    const VIP_ERROR_DESCRIPTOR *empty = await_fault(&b, 0), *lost = await_fault(&b, 1);
    EXPECT(empty->NicHandle == b.nic && empty->ViHandle == server && !empty->DescriptorPtr, 1);
    EXPECT(empty->ErrorCode == VIP_ERROR_RECVQ_EMPTY && empty->OpCode == VIP_STATUS_OP_RECEIVE, 1);
    EXPECT(lost->ErrorCode == VIP_ERROR_CONN_LOST && lost->ResourceCode == VIP_RESOURCE_VI, 1);
    EXPECT(await_fault(&a, 0)->ErrorCode, VIP_ERROR_CONN_LOST);
    EXPECT(state_of(client) == VIP_STATE_ERROR && state_of(server) == VIP_STATE_ERROR, 1);
}

static void lonely_peer(void) {
    VIP_VI_HANDLE vi = make_vi(&a, RD, NULL);
    Address local = address_of(&a, NULL, "one"), remote = address_of(&b, NULL, "none");
    EXPECT(VipConnectPeerDone(vi, &peer), VIP_INVALID_STATE);
    INVALID(VipConnectPeerRequest(vi, &local.net, &remote.net, 0));
    OK(VipConnectPeerRequest(vi, &local.net, &remote.net, 10));
    EXPECT(VipConnectPeerWait(vi, &peer), VIP_TIMEOUT);
    OK(VipConnectPeerRequest(vi, &local.net, &remote.net, VIP_INFINITE));
    EXPECT(VipConnectPeerDone(vi, &peer), VIP_NOT_DONE);
    EXPECT(state_of(vi), VIP_STATE_CONNECT_PENDING); /* until the NIC is closed */
}

static void data(VIP_RELIABILITY_LEVEL level) {
    VIP_VI_HANDLE from = make_vi(&a, level, NULL), to = make_vi(&b, level, NULL);
    join(&a, from, &b, to);
    OK(VipConnectPeerDone(from, &peer));
    char *source = strcpy(cut(&a, 8), "message"), *target = cut(&b, 64);
    VIP_DESCRIPTOR *send = message(&a, source, 8), *receive = message(&b, target, 64);
    send->CS.Control = VIP_CONTROL_IMMEDIATE;
    send->CS.ImmediateData = 0x01020304;
    OK(VipPostRecv(to, receive, b.memory));
    OK(VipPostSend(from, send, a.memory));
    OK(VipRecvWait(to, VIP_INFINITE, &done));
    EXPECT(done == receive && done->CS.Status == (RECEIVED | VIP_STATUS_IMMEDIATE), 1);
    EXPECT(done->CS.Length == 8 && done->CS.ImmediateData == 0x01020304, 1);
    EXPECT(strcmp(target, "message"), 0);
    VIP_RETURN result;
    while ((result = VipSendDone(from, &done)) == VIP_NOT_DONE)
        usleep(100);
    EXPECT(result == VIP_SUCCESS && done == send && send->CS.Status == VIP_STATUS_DONE, 1);

    send = rdma(&a, VIP_CONTROL_OP_RDMAWRITE, source, 4, target + 4, b.memory);
    OK(VipPostSend(from, send, a.memory));
    OK(VipSendWait(from, PATIENCE, &done));
    EXPECT(done->CS.Status, VIP_STATUS_DONE | VIP_STATUS_OP_RDMA_WRITE);
    OK(VipPostSend(from, rdma(&a, VIP_CONTROL_OP_RDMAREAD, source, 7, target, b.memory), a.memory));
    int reads = level != VIP_SERVICE_UNRELIABLE;
    EXPECT(VipSendWait(from, PATIENCE, &done), reads ? VIP_SUCCESS : VIP_DESCRIPTOR_ERROR);
    EXPECT(strcmp(source, reads ? "messmes" : "message"), 0);

    int of_a = a.fault_count, of_b = b.fault_count;
    VIP_DESCRIPTOR *misaligned = (VIP_DESCRIPTOR *)((char *)cut(&a, 128) + 32);
    OK(VipPostSend(from, misaligned, a.memory));
    const VIP_ERROR_DESCRIPTOR *fault = await_fault(&a, of_a);
    EXPECT(fault->ErrorCode == VIP_ERROR_POST_DESC && fault->DescriptorPtr == misaligned, 1);
    EXPECT(fault->ResourceCode, VIP_RESOURCE_DESCRIPTOR);
    EXPECT(await_fault(&a, of_a + 1)->ErrorCode, VIP_ERROR_CONN_LOST);
    EXPECT(await_fault(&b, of_b)->ErrorCode, VIP_ERROR_CONN_LOST);
}

static int notices;

static void on_descriptor(VIP_PVOID wanted, VIP_NIC_HANDLE nic, VIP_VI_HANDLE vi,
                          VIP_DESCRIPTOR *got) {
    EXPECT(nic == a.nic && got == wanted && state_of(vi) == VIP_STATE_CONNECTED, 1);
    __atomic_add_fetch(&notices, 1, __ATOMIC_RELEASE);
}

static void on_entry(VIP_PVOID wanted, VIP_NIC_HANDLE nic, VIP_VI_HANDLE vi,
                     VIP_BOOLEAN is_receive) {
    EXPECT(nic == b.nic && vi == wanted && is_receive, 1);
    __atomic_add_fetch(&notices, 1, __ATOMIC_RELEASE);
}

static void completion_queues_and_notices(void) {
    VIP_CQ_HANDLE cq;
    INVALID(VipCreateCQ(b.nic, 0, &cq));
    EXPECT(VipCreateCQ(b.nic, b.limits.MaxCQEntries + 1, &cq), VIP_ERROR_RESOURCE);
    OK(VipCreateCQ(b.nic, 2, &cq));
    VIP_VI_HANDLE plain = make_vi(&a, RD, NULL), tied = make_vi(&b, RD, cq), which;
    VIP_BOOLEAN is_receive;
    join(&a, plain, &b, tied);
    EXPECT(VipCQDone(cq, &which, &is_receive), VIP_NOT_DONE);
    EXPECT(VipCQWait(cq, 0, &which, &is_receive), VIP_TIMEOUT);
    EXPECT(VipSendNotify(plain, NULL, on_descriptor), VIP_DESCRIPTOR_ERROR);

    VIP_DESCRIPTOR *send = message(&a, a.arena, 0), *receive = message(&a, a.arena, 0);
    OK(VipPostRecv(tied, message(&b, b.arena, 0), b.memory));
    EXPECT(VipRecvWait(tied, 0, &done), VIP_ERROR_RESOURCE);
    EXPECT(VipRecvNotify(tied, NULL, on_descriptor), VIP_ERROR_RESOURCE);
    OK(VipCQNotify(cq, tied, on_entry));
    OK(VipPostRecv(plain, receive, a.memory));
    OK(VipRecvNotify(plain, receive, on_descriptor));
    OK(VipPostSend(plain, send, a.memory));
    OK(VipSendNotify(plain, send, on_descriptor));
    await_count(&notices, 2);
    OK(VipRecvDone(tied, &done));
    OK(VipPostSend(tied, done, b.memory));
    await_count(&notices, 3);
    OK(VipResizeCQ(cq, 1024));
    OK(VipCQWait(cq, PATIENCE, &which, &is_receive));
    EXPECT(which == tied && !is_receive, 1);
    OK(VipSendDone(tied, &done));

    OK(VipPostRecv(tied, done, b.memory));
    OK(VipDisconnect(tied));
    OK(VipCQDone(cq, &which, &is_receive));
    EXPECT(is_receive && VipRecvDone(tied, &done) == VIP_DESCRIPTOR_ERROR, 1);
    EXPECT(VipDestroyCQ(cq), VIP_ERROR_RESOURCE);
    OK(VipDestroyVi(tied));
    OK(VipCQNotify(cq, NULL, on_entry)); /* cancelled by what follows */
    OK(VipDestroyCQ(cq));
    OK(VipErrorCallback(b.nic, NULL, NULL));
}

/* Every function that takes a handle must refuse these. */
static void refuse(VIP_NIC_HANDLE nic, VIP_VI_HANDLE vi, VIP_CQ_HANDLE cq) {
    Address address = address_of(&b, NULL, "");
    VIP_NET_ADDRESS *net = &address.net;
    VIP_VI_ATTRIBUTES attributes = vi_attributes(&b, RD);
    VIP_MEM_ATTRIBUTES rights = {b.tag, 0, 0};
    VIP_NIC_ATTRIBUTES limits;
    VIP_AUTODISCOVERY_LIST list = {0};
    VIP_VI_STATE state;
    VIP_PVOID handle;
    VIP_MEM_HANDLE memory;
    VIP_BOOLEAN flag;
    char name[64] = "localhost";
    VIP_ULONG length = sizeof name;
    VIP_DESCRIPTOR *descriptor = message(&b, b.arena, 0);
    const VIP_RETURN results[40] = {
        VipCloseNic(nic),
        VipQueryNic(nic, &limits),
        VipQuerySystemManagementInfo(nic, VIP_SMI_AUTODISCOVERY, &list),
        VipErrorCallback(nic, NULL, NULL),
        VipCreatePtag(nic, &handle),
        VipDestroyPtag(nic, b.tag),
        VipRegisterMem(nic, name, 1, &rights, &memory),
        VipDeregisterMem(nic, b.arena, b.memory),
        VipQueryMem(nic, b.arena, b.memory, &rights),
        VipSetMemAttributes(nic, b.arena, b.memory, &rights),
        VipCreateVi(nic, &attributes, NULL, NULL, &handle),
        VipDestroyVi(vi),
        VipQueryVi(vi, &state, &peer, &flag, &flag),
        VipSetViAttributes(vi, &attributes),
        VipConnectWait(nic, net, 1, net, &peer, &handle),
        VipConnectAccept(cq, vi),
        VipConnectReject(cq),
        VipConnectRequest(vi, net, net, 1, &peer),
        VipConnectPeerRequest(vi, net, net, 1),
        VipConnectPeerDone(vi, &peer),
        VipConnectPeerWait(vi, &peer),
        VipDisconnect(vi),
        VipPostSend(vi, descriptor, b.memory),
        VipPostRecv(vi, descriptor, b.memory),
        VipSendDone(vi, &done),
        VipRecvDone(vi, &done),
        VipSendWait(vi, 1, &done),
        VipRecvWait(vi, 1, &done),
        VipSendNotify(vi, NULL, on_descriptor),
        VipRecvNotify(vi, NULL, on_descriptor),
        VipCreateCQ(nic, 1, &handle),
        VipDestroyCQ(cq),
        VipResizeCQ(cq, 1),
        VipCQDone(cq, &handle, &flag),
        VipCQWait(cq, 1, &handle, &flag),
        VipCQNotify(cq, NULL, on_entry),
        VipNSInit(nic, NULL),
        VipNSGetHostByName(nic, name, net, 0),
        VipNSGetHostByAddr(nic, net, name, &length),
        VipNSShutdown(nic),
    };
    for (int at = 0; at < 40; at++)
        EXPECT(at << 8 | (int)results[at], at << 8 | VIP_INVALID_PARAMETER);
}

static void *sleep_on(void *cq) {
    VIP_VI_HANDLE vi;
    VIP_BOOLEAN is_receive;
    INVALID(VipCQWait(cq, VIP_INFINITE, &vi, &is_receive));
    return NULL;
}

static void bad_handles(void) {
    VIP_CQ_HANDLE cq;
    OK(VipCreateCQ(a.nic, 1, &cq));
    VIP_VI_HANDLE vi = make_vi(&a, RD, NULL);
    INVALID(VipOpenNic(NULL, &cq));
    INVALID(VipOpenNic("VINIC", NULL));
    INVALID(VipRecvDone(vi, NULL));
    refuse(NULL, NULL, NULL);
    refuse(&cq, &cq, &cq);
    refuse(vi, cq, a.nic);
    OK(VipDestroyVi(vi));
    OK(VipDestroyCQ(cq));
    refuse(NULL, vi, cq);

    /* Closing a NIC wakes its sleepers, and its handles stay stale when its place is reused. */
    pthread_t thread;
    OK(VipCreateCQ(a.nic, 1, &cq));
    vi = make_vi(&a, RD, cq);
    VIP_NIC_HANDLE closed = a.nic;
    OK(pthread_create(&thread, NULL, sleep_on, cq));
    usleep(5000);
    close_host(&a);
    OK(pthread_join(thread, NULL));
    open_host(&a, 4096);
    refuse(closed, vi, cq);
}

int main(void) {
    open_host(&a, 65536);
    open_host(&b, 65536);
    nics_and_names();
    tags_and_memory();
    idle_vis();
    client_and_server();
    lonely_peer();
    for (VIP_RELIABILITY_LEVEL level = 1; level <= 4; level *= 2)
        data(level);
    completion_queues_and_notices();
    bad_handles();
    close_host(&a);
    close_host(&b);
    return 0;
}

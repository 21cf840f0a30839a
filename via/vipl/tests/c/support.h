/* What the C tests and the benchmark share. It uses nothing but the standard interface. */
#ifndef SUPPORT_H
#define SUPPORT_H

#include <pthread.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <time.h>
#include <unistd.h>
#include <vipl.h>

#define EXPECT(actual, expected) expect((long)(actual), (long)(expected), #actual, __LINE__)
#define OK(call) EXPECT(call, VIP_SUCCESS)
#define PATIENCE 30000 /* milliseconds; reached only when something is wrong */

static inline void expect(long actual, long expected, const char *text, int line) {
    if (actual != expected) {
        fprintf(stderr, "line %d: %s is %#lx, not %#lx\n", line, text, actual, expected);
        _exit(1);
    }
}

typedef union {
    VIP_NET_ADDRESS net;
    VIP_UINT8 bytes[4 + 6 + 64];
} Address;

/* A NIC with one tag and one registered arena, which descriptors and buffers are cut from. */
typedef struct {
    VIP_NIC_HANDLE nic;
    VIP_NIC_ATTRIBUTES limits;
    VIP_PROTECTION_HANDLE tag;
    VIP_MEM_HANDLE memory;
    char *arena;
    size_t used, size;
    int fault_count; /* stored after the fault that it counts */
    VIP_ERROR_DESCRIPTOR faults[64];
} Host;

static inline double seconds(clockid_t clock) {
    struct timespec now;
    clock_gettime(clock, &now);
    return (double)now.tv_sec + (double)now.tv_nsec * 1e-9;
}

/* Waits for another thread to count up to a number. */
static inline void await_count(const int *count, int number) {
    for (int waited = 0; __atomic_load_n(count, __ATOMIC_ACQUIRE) < number; waited++) {
        EXPECT(waited < PATIENCE, 1);
        usleep(1000);
    }
}

static inline void record_fault(VIP_PVOID context, VIP_ERROR_DESCRIPTOR *fault) {
    Host *owner = context;
    owner->faults[owner->fault_count % 64] = *fault;
    __atomic_add_fetch(&owner->fault_count, 1, __ATOMIC_RELEASE);
}

static inline const VIP_ERROR_DESCRIPTOR *await_fault(Host *host, int index) {
    await_count(&host->fault_count, index + 1);
    return &host->faults[index];
}

static inline void open_host(Host *host, size_t size) {
    *host = (Host){.size = (size + 4095) / 4096 * 4096};
    host->arena = aligned_alloc(4096, host->size);
    EXPECT(host->arena != NULL, 1);
    memset(host->arena, 0, host->size);
    OK(VipOpenNic("VINIC", &host->nic));
    OK(VipQueryNic(host->nic, &host->limits));
    OK(VipErrorCallback(host->nic, host, record_fault));
    OK(VipCreatePtag(host->nic, &host->tag));
    VIP_MEM_ATTRIBUTES rights = {host->tag, VIP_TRUE, VIP_TRUE};
    OK(VipRegisterMem(host->nic, host->arena, host->size, &rights, &host->memory));
}

static inline void close_host(Host *host) {
    OK(VipCloseNic(host->nic));
    free(host->arena);
}

static inline void *cut(Host *host, size_t size) {
    void *start = host->arena + host->used;
    host->used += (size + 63) / 64 * 64;
    EXPECT(host->used <= host->size, 1);
    return start;
}

static inline VIP_VI_ATTRIBUTES vi_attributes(const Host *host, VIP_RELIABILITY_LEVEL level) {
    VIP_BOOLEAN reads = (level & host->limits.RDMAReadSupport) != 0;
    return (VIP_VI_ATTRIBUTES){level, host->limits.MaxTransferSize, NULL, host->tag, 1, reads};
}

static inline VIP_VI_HANDLE make_vi(Host *host, VIP_RELIABILITY_LEVEL level, VIP_CQ_HANDLE cq) {
    VIP_VI_ATTRIBUTES attributes = vi_attributes(host, level);
    VIP_VI_HANDLE made;
    OK(VipCreateVi(host->nic, &attributes, cq, cq, &made));
    return made;
}

static inline VIP_VI_STATE state_of(VIP_VI_HANDLE vi) {
    VIP_VI_STATE state;
    VIP_VI_ATTRIBUTES attributes;
    VIP_BOOLEAN no_sends, no_receives;
    OK(VipQueryVi(vi, &state, &attributes, &no_sends, &no_receives));
    return state;
}

/* An address on the named host, or with NULL on this one. */
static inline Address address_of(const Host *host, char *name, const char *discriminator) {
    Address address = {.bytes = {0}};
    address.net.HostAddressLen = host->limits.NicAddressLen;
    if (name)
        OK(VipNSGetHostByName(host->nic, name, &address.net, 0));
    else
        memcpy(address.bytes + 4, host->limits.LocalNicAddress, 6);
    address.net.DiscriminatorLen = (VIP_UINT16)strlen(discriminator);
    memcpy(address.bytes + 4 + 6, discriminator, strlen(discriminator));
    return address;
}

static inline void serve(Host *host, VIP_VI_HANDLE vi, const char *discriminator) {
    Address local = address_of(host, NULL, discriminator), remote;
    VIP_VI_ATTRIBUTES attributes;
    VIP_CONN_HANDLE request;
    OK(VipConnectWait(host->nic, &local.net, PATIENCE, &remote.net, &attributes, &request));
    OK(VipConnectAccept(request, vi));
}

/* Asks until somebody is waiting. */
static inline VIP_RETURN call(Host *host, VIP_VI_HANDLE vi, Address server) {
    Address local = address_of(host, NULL, "caller");
    VIP_VI_ATTRIBUTES attributes;
    VIP_RETURN result = VIP_NO_MATCH;
    for (int waited = 0; result == VIP_NO_MATCH && waited < PATIENCE; waited++) {
        usleep(waited ? 1000 : 0);
        result = VipConnectRequest(vi, &local.net, &server.net, PATIENCE, &attributes);
    }
    return result;
}

/* Joins two VIs of this process as peers. */
static inline void join(Host *a, VIP_VI_HANDLE of_a, Host *b, VIP_VI_HANDLE of_b) {
    Address at_a = address_of(a, NULL, "a"), at_b = address_of(b, NULL, "b");
    VIP_VI_ATTRIBUTES attributes;
    OK(VipConnectPeerRequest(of_a, &at_a.net, &at_b.net, PATIENCE));
    OK(VipConnectPeerRequest(of_b, &at_b.net, &at_a.net, PATIENCE));
    OK(VipConnectPeerWait(of_a, &attributes));
    OK(VipConnectPeerWait(of_b, &attributes));
}

static inline VIP_DESCRIPTOR *message(Host *host, void *data, size_t length) {
    VIP_DESCRIPTOR *descriptor = cut(host, sizeof *descriptor);
    descriptor->CS = (VIP_CONTROL_SEGMENT){.SegCount = 1, .Length = (VIP_UINT32)length};
    descriptor->DS[0].Local =
        (VIP_DATA_SEGMENT){{.Address = data}, host->memory, (VIP_UINT32)length};
    return descriptor;
}

static inline VIP_DESCRIPTOR *rdma(Host *host, VIP_UINT16 control, void *data, size_t length,
                                   void *remote, VIP_MEM_HANDLE remote_memory) {
    VIP_DESCRIPTOR *descriptor = message(host, data, length);
    descriptor->CS.SegCount = 2;
    descriptor->CS.Control = control;
    descriptor->DS[1] = descriptor->DS[0];
    descriptor->DS[0].Remote = (VIP_ADDRESS_SEGMENT){{.Address = remote}, remote_memory, 0};
    return descriptor;
}

#endif

/* libfabric, whose own fi_pingpong cannot stream. The transport is a provider's name. */
#include "measure.h"

#include <rdma/fabric.h>
#include <rdma/fi_cm.h>
#include <rdma/fi_domain.h>
#include <rdma/fi_endpoint.h>
#include <rdma/fi_errno.h>

enum { WINDOW = 64 };

static struct fid_ep *endpoint;
static struct fid_cq *cq;
static fi_addr_t peer;
static char *outgoing, *incoming;
static long sending, arrived, owed;

static void progress(void) {
    struct fi_cq_msg_entry entries[16];
    ssize_t count = fi_cq_read(cq, entries, 16);
    require(count >= 0 || count == -FI_EAGAIN, "read the completion queue");
    for (ssize_t at = 0; at < count; at++) {
        if (entries[at].flags & FI_RECV)
            arrived++;
        else
            sending--;
    }
}

static void post_receives(void) {
    for (; owed > 0; owed--)
        require(fi_recv(endpoint, incoming, size, NULL, FI_ADDR_UNSPEC, NULL) == 0, "post");
}

/* Otherwise the provider leaves a file in /dev/shm. */
static void close_link(void) { fi_close(&endpoint->fid); }

static void open_link(void) {
    struct fi_info *hints = fi_allocinfo(), *info;
    struct fid_fabric *fabric;
    struct fid_domain *domain;
    struct fid_av *addresses;
    struct fi_cq_attr cq_attributes = {.format = FI_CQ_FORMAT_MSG};
    struct fi_av_attr av_attributes = {.type = FI_AV_TABLE};
    char own[256] = {0}, other[256];
    size_t length = sizeof own;
    int tcp = strcmp(transport, "tcp") == 0;
    hints->caps = FI_MSG;
    hints->ep_attr->type = FI_EP_RDM;
    hints->domain_attr->threading = FI_THREAD_DOMAIN;
    hints->fabric_attr->prov_name = strdup(transport);
    require(!fi_getinfo(FI_VERSION(1, 17), tcp ? "127.0.0.1" : NULL, NULL, tcp ? FI_SOURCE : 0,
                        hints, &info) &&
                !fi_fabric(info->fabric_attr, &fabric, NULL) &&
                !fi_domain(fabric, info, &domain, NULL) &&
                !fi_cq_open(domain, &cq_attributes, &cq, NULL) &&
                !fi_av_open(domain, &av_attributes, &addresses, NULL) &&
                !fi_endpoint(domain, info, &endpoint, NULL) &&
                !fi_ep_bind(endpoint, &cq->fid, FI_SEND | FI_RECV) &&
                !fi_ep_bind(endpoint, &addresses->fid, 0) && !fi_enable(endpoint) &&
                !fi_getname(&endpoint->fid, own, &length),
            "open the provider");
    atexit(close_link);
    exchange(own, other, sizeof own);
    require(fi_av_insert(addresses, other, 1, &peer, 0, NULL) == 1, "add the peer");
    outgoing = aligned_alloc(4096, (size + 4095) / 4096 * 4096);
    incoming = aligned_alloc(4096, (size + 4095) / 4096 * 4096);
    require(outgoing && incoming, "allocate");
    memset(outgoing, 1, size);
    owed = streaming ? 4 * WINDOW : 4;
    post_receives();
    exchange(own, other, sizeof own);
}

static void send_message(void) {
    int injects = size <= 64;
    ssize_t result;
    while ((result = injects ? fi_inject(endpoint, outgoing, size, peer)
                             : fi_send(endpoint, outgoing, size, NULL, peer, NULL)) == -FI_EAGAIN)
        progress();
    require(result == 0, "send");
    for (sending += !injects; sending == WINDOW;)
        progress();
}

static void receive_message(void) {
    post_receives();
    while (arrived == 0)
        progress();
    arrived--;
    owed++;
}

/* Injected messages may still be queued, so this goes on until the other process is done too. */
static void finish_sends(void) {
    char done = 0;
    require(write(partner, &done, 1) == 1, "tell the other process");
    while (recv(partner, &done, 1, MSG_DONTWAIT) != 1)
        progress();
}

/*
 * With no argument it waits for one message; given a host name, it sends one there.
 *
 *     cc hello.c $(pkg-config --cflags --libs vipl) -o hello
 */
#include <poll.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <vipl.h>

#define CHECK(call) check(call, #call)

static void check(VIP_RETURN result, const char *call) {
    if (result != VIP_SUCCESS) {
        fprintf(stderr, "%s returned %d\n", call, result);
        exit(1);
    }
}

static struct {
    _Alignas(VIP_DESCRIPTOR_ALIGNMENT) VIP_DESCRIPTOR descriptor;
    char text[64];
} message;

int main(int argc, char **argv) {
    VIP_NIC_HANDLE nic;
    VIP_PROTECTION_HANDLE tag;
    VIP_MEM_HANDLE memory;
    VIP_VI_HANDLE vi;
    CHECK(VipOpenNic("VINIC", &nic));
    CHECK(VipCreatePtag(nic, &tag));
    VIP_MEM_ATTRIBUTES rights = {.Ptag = tag};
    CHECK(VipRegisterMem(nic, &message, sizeof message, &rights, &memory));
    VIP_VI_ATTRIBUTES peer, own = {VIP_SERVICE_RELIABLE_RECEPTION, 65536, NULL, tag, 0, 0};
    CHECK(VipCreateVi(nic, &own, NULL, NULL, &vi));

    VIP_DESCRIPTOR *descriptor = &message.descriptor;
    descriptor->CS = (VIP_CONTROL_SEGMENT){.SegCount = 1, .Length = sizeof message.text};
    descriptor->DS[0].Local =
        (VIP_DATA_SEGMENT){{.Address = message.text}, memory, sizeof message.text};

    /* An address is two lengths, 6 bytes of host and the discriminator. Zeros mean this host. */
    union {
        VIP_NET_ADDRESS net;
        char bytes[4 + 6 + 64];
    } local = {.bytes = {0}}, remote;
    local.net.HostAddressLen = 6;
    local.net.DiscriminatorLen = 5;
    memcpy(local.bytes + 4 + 6, "hello", 5);
    remote = local;

    if (argc > 1) {
        CHECK(VipNSGetHostByName(nic, argv[1], &remote.net, 0));
        /* A request is refused at once while nobody waits, so give the server 10 s to start. */
        VIP_RETURN result;
        int tries = 1000;
        while ((result = VipConnectRequest(vi, &local.net, &remote.net, 5000, &peer)) ==
                   VIP_NO_MATCH &&
               --tries > 0)
            poll(NULL, 0, 10);
        check(result, "VipConnectRequest");
        strcpy(message.text, "hello");
        CHECK(VipPostSend(vi, descriptor, memory));
        CHECK(VipSendWait(vi, VIP_INFINITE, &descriptor));
    } else {
        VIP_CONN_HANDLE request;
        CHECK(VipPostRecv(vi, descriptor, memory));
        CHECK(VipConnectWait(nic, &local.net, VIP_INFINITE, &remote.net, &peer, &request));
        CHECK(VipConnectAccept(request, vi));
        CHECK(VipRecvWait(vi, VIP_INFINITE, &descriptor));
        printf("%.64s\n", message.text);
    }
    CHECK(VipCloseNic(nic));
    return 0;
}

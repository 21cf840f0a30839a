/*
 * A sender leaves while its receiver is stopped, and the receiver then sends to it.
 *
 *     leave disconnect|close|exit wakes|stays
 *
 * With `wakes`, every send that completed must arrive. With `stays`, the sender must be told.
 */
#include "support.h"

#include <signal.h>
#include <sys/wait.h>

/* More than the receiver's kernel takes, and less than the sender's does. */
enum { COUNT = 8, SIZE = 100000 };

static Host host;
static int to_parent[2], to_sender[2];

static VIP_VI_HANDLE open_vi(void) {
    open_host(&host, (COUNT + 2) * (SIZE + 256));
    return make_vi(&host, VIP_SERVICE_RELIABLE_DELIVERY, NULL);
}

static void put(const int *pipe, const void *data, size_t size) {
    EXPECT(write(pipe[1], data, size), size);
}

static void get(const int *pipe, void *data, size_t size) {
    EXPECT(read(pipe[0], data, size), size);
}

static void receive_all(void) {
    VIP_VI_HANDLE vi = open_vi();
    VIP_DESCRIPTOR *done;
    for (int at = 0; at < COUNT; at++)
        OK(VipPostRecv(vi, message(&host, cut(&host, SIZE), SIZE), host.memory));
    Address own = address_of(&host, NULL, "leave");
    put(to_sender, &own, sizeof own);
    serve(&host, vi, "leave");
    EXPECT(kill(getpid(), SIGSTOP), 0);
    OK(VipPostSend(vi, message(&host, cut(&host, 1), 1), host.memory));
    for (int at = 0; at < COUNT; at++) {
        OK(VipRecvWait(vi, PATIENCE, &done));
        EXPECT(done->CS.Length, SIZE);
    }
    _exit(0);
}

static void send_all_and_leave(const char *how, VIP_RETURN expected) {
    VIP_VI_HANDLE vi = open_vi();
    VIP_DESCRIPTOR *done;
    Address receiver;
    char go;
    OK(VipPostRecv(vi, message(&host, cut(&host, 1), 1), host.memory));
    get(to_sender, &receiver, sizeof receiver);
    OK(call(&host, vi, receiver));
    get(to_sender, &go, 1);
    for (int at = 0; at < COUNT; at++) {
        OK(VipPostSend(vi, message(&host, cut(&host, SIZE), SIZE), host.memory));
        OK(VipSendWait(vi, PATIENCE, &done));
    }
    put(to_parent, &go, 1);
    if (strcmp(how, "exit") == 0)
        exit(0);
    EXPECT(strcmp(how, "close") == 0 ? VipCloseNic(host.nic) : VipDisconnect(vi), expected);
    _exit(0);
}

int main(int argc, char **argv) {
    EXPECT(argc, 3);
    int wakes = strcmp(argv[2], "wakes") == 0, sent, received;
    char go = 0;
    EXPECT(pipe(to_sender), 0);
    pid_t receiver = fork();
    if (receiver == 0)
        receive_all();
    EXPECT(pipe(to_parent), 0);
    pid_t sender = fork();
    if (sender == 0)
        send_all_and_leave(argv[1], wakes ? VIP_SUCCESS : VIP_NOT_REACHABLE);
    close(to_parent[1]);

    EXPECT(waitpid(receiver, &received, WUNTRACED), receiver);
    put(to_sender, &go, 1);
    if (read(to_parent[0], &go, 1) == 1 && wakes) {
        /* Time for a sender that does not wait to be gone. One that waits passes however long. */
        usleep(100000);
        kill(receiver, SIGCONT);
    }
    EXPECT(waitpid(sender, &sent, 0), sender);
    if (!wakes || sent != 0)
        kill(receiver, SIGKILL);
    EXPECT(waitpid(receiver, &received, 0), receiver);
    EXPECT(sent, 0);
    EXPECT(wakes ? received : 0, 0);
    return 0;
}

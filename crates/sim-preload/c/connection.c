/* Finds the simulator, and opens connections to it. */
#include "preload.h"

#include <fcntl.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/socket.h>
#include <sys/un.h>
#include <unistd.h>

static struct sockaddr_un address = {.sun_family = AF_UNIX};
static char directory[sizeof address.sun_path - sizeof "/socket"];

/* Read at once, since a program may clear its environment. */
__attribute__((constructor)) static void find_simulator(void)
{
    const char *value = getenv("FABWATCH_SIM_DIR");
    if (value && strlen(value) < sizeof directory) {
        strcpy(directory, value);
        snprintf(address.sun_path, sizeof address.sun_path, "%s/socket", directory);
    }
}

const char *simulator_directory(void)
{
    return directory[0] ? directory : NULL;
}

static bool exchange(int fd, const struct request *request, struct answer *answer)
{
    return TEMP_FAILURE_RETRY(connect(fd, (struct sockaddr *)&address, sizeof address)) == 0 &&
           TEMP_FAILURE_RETRY(send(fd, request, sizeof *request, MSG_NOSIGNAL)) > 0 &&
           TEMP_FAILURE_RETRY(recv(fd, answer, sizeof *answer, 0)) == (ssize_t)sizeof *answer;
}

int ask_simulator(const struct request *request, struct answer *answer, int flags)
{
    int fd = socket(AF_UNIX, SOCK_SEQPACKET | (flags & O_CLOEXEC ? SOCK_CLOEXEC : 0), 0);
    if (fd < 0)
        return -1;
    if (!exchange(fd, request, answer))
        *answer = (struct answer){.error = ENODEV};
    if (answer->error) {
        close(fd);
        return fail((int)answer->error);
    }
    if (flags & O_NONBLOCK)
        fcntl(fd, F_SETFL, O_NONBLOCK);
    return fd;
}

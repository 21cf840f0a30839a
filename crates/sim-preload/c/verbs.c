/*
 * The little of libibverbs that Omni-Path's tools need: they open the adapter only to hear when its
 * port changes. Nothing else is simulated, so whatever would lead to a queue pair is refused.
 */
#include "preload.h"

#include <fcntl.h>
#include <pthread.h>
#include <stdlib.h>
#include <sys/socket.h>
#include <unistd.h>

/* The layouts of ibv_device, ibv_context and ibv_async_event, which are libibverbs' stable ABI. */
struct verbs_device {
    void *operations[2];
    int node_type;
    int transport_type;
    char name[64];
    char other_names[64 + 256 + 256];
};

struct verbs_context {
    struct verbs_device *device;
    void *operations[32];
    int command_fd;
    int event_fd;
    int completion_vectors;
    pthread_mutex_t mutex;
    void *extension;
};

struct verbs_event {
    union {
        void *object;
        int port;
    } subject;
    int type;
};

static struct verbs_device adapter = {.node_type = 1, .name = "hfi1_0"};

/* A simulated InfiniBand adapter has no verbs device, and real ones are hidden. */
REPLACE(struct verbs_device **, ibv_get_device_list, (int *count))
{
    struct verbs_device **list = calloc(2, sizeof *list);
    if (list && access("/sys/class/infiniband/hfi1_0", F_OK) == 0)
        list[0] = &adapter;
    if (count)
        *count = list && list[0];
    return list;
}

REPLACE(void, ibv_free_device_list, (struct verbs_device **list))
{
    free(list);
}

REPLACE(struct verbs_context *, ibv_open_device, (struct verbs_device *device))
{
    int fd = ask_simulator(&(struct request){.kind = OPEN_EVENTS}, &(struct answer){0}, O_CLOEXEC);
    struct verbs_context *context = fd < 0 ? NULL : malloc(sizeof *context);
    if (context)
        *context = (struct verbs_context){.device = device, .command_fd = -1, .event_fd = fd};
    else if (fd >= 0)
        close(fd);
    return context;
}

REPLACE(int, ibv_close_device, (struct verbs_context *context))
{
    close(context->event_fd);
    free(context);
    return 0;
}

/* Each message is an event's type. */
REPLACE(int, ibv_get_async_event, (struct verbs_context *context, struct verbs_event *event))
{
    *event = (struct verbs_event){.subject.port = 1};
    ssize_t len = recv(context->event_fd, &event->type, sizeof event->type, 0);
    return len > 0 ? 0 : len == 0 ? fail(EIO) : -1;
}

REPLACE(void, ibv_ack_async_event, (struct verbs_event *event))
{
    (void)event;
}

#define REFUSE(type, name, result)                                                                 \
    REPLACE(type, name, (void))                                                                    \
    {                                                                                              \
        errno = EOPNOTSUPP;                                                                        \
        return result;                                                                             \
    }

REFUSE(void *, ibv_alloc_pd, NULL)
REFUSE(void *, ibv_create_comp_channel, NULL)
REFUSE(void *, ibv_create_cq, NULL)
REFUSE(uint64_t, ibv_get_device_guid, 0)
REFUSE(int, ibv_get_device_index, -1)
REFUSE(int, ibv_query_device, EOPNOTSUPP)
REFUSE(int, ibv_query_port, EOPNOTSUPP)
REFUSE(int, ibv_query_gid, -1)
REFUSE(int, ibv_query_pkey, -1)

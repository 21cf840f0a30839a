/*
 * VIPL 1.0, the C interface of the Virtual Interface Architecture.
 * SPDX-License-Identifier: MIT OR Apache-2.0
 *
 * Every function returns VIP_INVALID_PARAMETER for a null or stale handle and for a missing
 * pointer. Timeouts are in milliseconds. Any thread may call any function.
 */
#ifndef VIPL_H
#define VIPL_H

#include <stdint.h>

#ifdef __cplusplus
extern "C" {
#endif

/* Older programs write these in their own prototypes. */
#ifndef IN
#define IN
#endif
#ifndef OUT
#define OUT
#endif

typedef void *VIP_PVOID;
typedef int VIP_BOOLEAN;
typedef char VIP_CHAR;
typedef unsigned char VIP_UCHAR;
typedef unsigned short VIP_USHORT;
typedef unsigned long VIP_ULONG;
typedef uint8_t VIP_UINT8;
typedef uint16_t VIP_UINT16;
typedef uint32_t VIP_UINT32;
typedef uint64_t VIP_UINT64;

typedef VIP_PVOID VIP_QOS;
typedef VIP_PVOID VIP_NIC_HANDLE;
typedef VIP_PVOID VIP_VI_HANDLE;
typedef VIP_PVOID VIP_CQ_HANDLE;
typedef VIP_PVOID VIP_CONN_HANDLE;
typedef VIP_PVOID VIP_PROTECTION_HANDLE;
typedef VIP_UINT32 VIP_MEM_HANDLE; /* never 0 */
typedef VIP_USHORT VIP_RELIABILITY_LEVEL;

#define VIP_FALSE 0
#define VIP_TRUE 1
#define VIP_INFINITE 0xFFFFFFFFUL /* the largest VIP_ULONG means the same */
#define VIP_DESCRIPTOR_ALIGNMENT 64
#define VIP_SMI_AUTODISCOVERY 1UL

#define VIP_SERVICE_UNRELIABLE 1
#define VIP_SERVICE_RELIABLE_DELIVERY 2
#define VIP_SERVICE_RELIABLE_RECEPTION 4

#define VIP_CONTROL_OP_SENDRECV 0x0
#define VIP_CONTROL_OP_RDMAWRITE 0x1
#define VIP_CONTROL_OP_RDMAREAD 0x2
#define VIP_CONTROL_OP_RESERVED 0x3
#define VIP_CONTROL_OP_MASK 0x3
#define VIP_CONTROL_IMMEDIATE 0x4
#define VIP_CONTROL_QFENCE 0x8
#define VIP_CONTROL_RESERVED 0xFFF0

#define VIP_STATUS_DONE 0x1
#define VIP_STATUS_FORMAT_ERROR 0x2
#define VIP_STATUS_PROTECTION_ERROR 0x4
#define VIP_STATUS_LENGTH_ERROR 0x8
#define VIP_STATUS_PARTIAL_ERROR 0x10
#define VIP_STATUS_DESC_FLUSHED_ERROR 0x20
#define VIP_STATUS_TRANSPORT_ERROR 0x40
#define VIP_STATUS_RDMA_PROT_ERROR 0x80
#define VIP_STATUS_REMOTE_DESC_ERROR 0x100
#define VIP_STATUS_ERROR_MASK 0x1FE
#define VIP_STATUS_IMMEDIATE 0x80000
#define VIP_STATUS_RESERVED 0xFFF0FE00

/* A field, not flags: compare under the mask. */
#define VIP_STATUS_OP_SEND 0x00000
#define VIP_STATUS_OP_RECEIVE 0x10000
#define VIP_STATUS_OP_RDMA_WRITE 0x20000
#define VIP_STATUS_OP_REMOTE_RDMA_WRITE 0x30000
#define VIP_STATUS_OP_RDMA_READ 0x40000
#define VIP_STATUS_OP_MASK 0x70000

typedef enum {
    VIP_SUCCESS = 0,
    VIP_NOT_DONE = 1,
    VIP_INVALID_PARAMETER = 2,
    VIP_ERROR_RESOURCE = 3,
    VIP_TIMEOUT = 4,
    VIP_REJECT = 5,
    VIP_INVALID_RELIABILITY_LEVEL = 6,
    VIP_INVALID_MTU = 7,
    VIP_INVALID_QOS = 8,
    VIP_INVALID_PTAG = 9,
    VIP_INVALID_RDMAREAD = 10,
    VIP_DESCRIPTOR_ERROR = 11,
    VIP_INVALID_STATE = 12,
    VIP_ERROR_NAMESERVICE = 13,
    VIP_NO_MATCH = 14,
    VIP_NOT_REACHABLE = 15,
    VIP_ERROR_NOT_SUPPORTED = 16
} VIP_RETURN;

typedef enum {
    VIP_STATE_IDLE = 0,
    VIP_STATE_CONNECTED = 1,
    VIP_STATE_CONNECT_PENDING = 2,
    VIP_STATE_ERROR = 3
} VIP_VI_STATE;

typedef enum {
    VIP_RESOURCE_NIC = 0,
    VIP_RESOURCE_VI = 1,
    VIP_RESOURCE_CQ = 2,
    VIP_RESOURCE_DESCRIPTOR = 3
} VIP_RESOURCE_CODE;

typedef enum {
    VIP_ERROR_POST_DESC = 0,
    VIP_ERROR_CONN_LOST = 1,
    VIP_ERROR_RECVQ_EMPTY = 2,
    VIP_ERROR_VI_OVERRUN = 3,
    VIP_ERROR_RDMAW_PROT = 4,
    VIP_ERROR_RDMAW_DATA = 5,
    VIP_ERROR_RDMAW_ABORT = 6,
    VIP_ERROR_RDMAR_PROT = 7,
    VIP_ERROR_COMP_PROT = 8,
    VIP_ERROR_RDMA_TRANSPORT = 9,
    VIP_ERROR_CATASTROPHIC = 10
} VIP_ERROR_CODE;

typedef union {
    VIP_UINT64 AddressBits;
    VIP_PVOID Address;
} VIP_PVOID64;

typedef struct {
    VIP_PVOID64 Next; /* the provider's while the descriptor is posted */
    VIP_MEM_HANDLE NextHandle;
    VIP_UINT16 SegCount; /* address and data segments together */
    VIP_UINT16 Control;
    VIP_UINT32 Reserved; /* must be 0 */
    VIP_UINT32 ImmediateData;
    VIP_UINT32 Length; /* on a send, the sum of the data segments */
    VIP_UINT32 Status; /* cleared by posting, and written last */
} VIP_CONTROL_SEGMENT;

/* The peer's memory: the first segment of an RDMA operation. */
typedef struct {
    VIP_PVOID64 Data;
    VIP_MEM_HANDLE Handle;
    VIP_UINT32 Reserved;
} VIP_ADDRESS_SEGMENT;

typedef struct {
    VIP_PVOID64 Data;
    VIP_MEM_HANDLE Handle;
    VIP_UINT32 Length;
} VIP_DATA_SEGMENT;

typedef union {
    VIP_ADDRESS_SEGMENT Remote;
    VIP_DATA_SEGMENT Local;
} VIP_DESCRIPTOR_SEGMENT;

/* Aligned to 64 bytes, in registered memory. For more segments, allocate past the end. */
typedef struct _VIP_DESCRIPTOR {
    VIP_CONTROL_SEGMENT CS;
    VIP_DESCRIPTOR_SEGMENT DS[2];
} VIP_DESCRIPTOR;

/* The host bytes, and then the discriminator. Allocate 4 + NicAddressLen + MaxDiscriminatorLen. */
typedef struct {
    VIP_UINT16 HostAddressLen;
    VIP_UINT16 DiscriminatorLen;
    VIP_UINT8 HostAddress[1];
} VIP_NET_ADDRESS;

typedef struct {
    VIP_RELIABILITY_LEVEL ReliabilityLevel;
    VIP_ULONG MaxTransferSize;
    VIP_QOS QoS;
    VIP_PROTECTION_HANDLE Ptag;
    VIP_BOOLEAN EnableRdmaWrite;
    VIP_BOOLEAN EnableRdmaRead;
} VIP_VI_ATTRIBUTES;

typedef struct _VIP_MEM_ATTRIBUTES {
    VIP_PROTECTION_HANDLE Ptag;
    VIP_BOOLEAN EnableRdmaWrite;
    VIP_BOOLEAN EnableRdmaRead;
} VIP_MEM_ATTRIBUTES;

typedef struct {
    VIP_CHAR Name[64];
    VIP_ULONG HardwareVersion;
    VIP_ULONG ProviderVersion;
    VIP_UINT16 NicAddressLen;
    const VIP_UINT8 *LocalNicAddress;
    VIP_BOOLEAN ThreadSafe;
    VIP_UINT16 MaxDiscriminatorLen;
    VIP_ULONG MaxRegisterBytes;
    VIP_ULONG MaxRegisterRegions;
    VIP_ULONG MaxRegisterBlockBytes;
    VIP_ULONG MaxVI;
    VIP_ULONG MaxDescriptorsPerQueue;
    VIP_ULONG MaxSegmentsPerDesc;
    VIP_ULONG MaxCQ;
    VIP_ULONG MaxCQEntries;
    VIP_ULONG MaxTransferSize;
    VIP_ULONG NativeMTU;
    VIP_ULONG MaxPtags;
    VIP_RELIABILITY_LEVEL ReliabilityLevelSupport; /* masks of VIP_SERVICE_* */
    VIP_RELIABILITY_LEVEL RDMAReadSupport;
} VIP_NIC_ATTRIBUTES;

typedef struct _VIP_ERROR_DESCRIPTOR {
    VIP_NIC_HANDLE NicHandle;
    VIP_VI_HANDLE ViHandle;
    VIP_CQ_HANDLE CQHandle;
    VIP_DESCRIPTOR *DescriptorPtr;
    VIP_ULONG OpCode; /* a VIP_STATUS_OP_* */
    VIP_RESOURCE_CODE ResourceCode;
    VIP_ERROR_CODE ErrorCode;
} VIP_ERROR_DESCRIPTOR;

typedef struct {
    VIP_ULONG NumberOfHops;
    VIP_NET_ADDRESS **ADAddrArray;
    VIP_ULONG NumAdAddrs;
} VIP_AUTODISCOVERY_LIST;

/* NICs. Closing one frees all that it owns. Handlers run on a thread of the library's. */
VIP_RETURN VipOpenNic(const VIP_CHAR *name, VIP_NIC_HANDLE *nic);
VIP_RETURN VipCloseNic(VIP_NIC_HANDLE nic);
VIP_RETURN VipQueryNic(VIP_NIC_HANDLE nic, VIP_NIC_ATTRIBUTES *attributes);
VIP_RETURN VipQuerySystemManagementInfo(VIP_NIC_HANDLE nic, VIP_ULONG type, VIP_PVOID info);
VIP_RETURN VipErrorCallback(VIP_NIC_HANDLE nic, VIP_PVOID context,
                            void (*handler)(VIP_PVOID, VIP_ERROR_DESCRIPTOR *));

/* Protection tags and memory. A region is named by its handle and its first address. */
VIP_RETURN VipCreatePtag(VIP_NIC_HANDLE nic, VIP_PROTECTION_HANDLE *tag);
VIP_RETURN VipDestroyPtag(VIP_NIC_HANDLE nic, VIP_PROTECTION_HANDLE tag);
VIP_RETURN VipRegisterMem(VIP_NIC_HANDLE nic, VIP_PVOID address, VIP_ULONG length,
                          VIP_MEM_ATTRIBUTES *attributes, VIP_MEM_HANDLE *memory);
VIP_RETURN VipDeregisterMem(VIP_NIC_HANDLE nic, VIP_PVOID address, VIP_MEM_HANDLE memory);
VIP_RETURN VipQueryMem(VIP_NIC_HANDLE nic, VIP_PVOID address, VIP_MEM_HANDLE memory,
                       VIP_MEM_ATTRIBUTES *attributes);
VIP_RETURN VipSetMemAttributes(VIP_NIC_HANDLE nic, VIP_PVOID address, VIP_MEM_HANDLE memory,
                               VIP_MEM_ATTRIBUTES *attributes);

/* VIs. Either completion queue may be NULL. Only an idle VI with empty queues can be destroyed. */
VIP_RETURN VipCreateVi(VIP_NIC_HANDLE nic, VIP_VI_ATTRIBUTES *attributes, VIP_CQ_HANDLE send_cq,
                       VIP_CQ_HANDLE receive_cq, VIP_VI_HANDLE *vi);
VIP_RETURN VipDestroyVi(VIP_VI_HANDLE vi);
VIP_RETURN VipQueryVi(VIP_VI_HANDLE vi, VIP_VI_STATE *state, VIP_VI_ATTRIBUTES *attributes,
                      VIP_BOOLEAN *no_sends, VIP_BOOLEAN *no_receives);
VIP_RETURN VipSetViAttributes(VIP_VI_HANDLE vi, VIP_VI_ATTRIBUTES *attributes);

/* Connections. A request gets VIP_NO_MATCH until the server waits, and should then be repeated. */
VIP_RETURN VipConnectWait(VIP_NIC_HANDLE nic, VIP_NET_ADDRESS *local, VIP_ULONG timeout,
                          VIP_NET_ADDRESS *remote, VIP_VI_ATTRIBUTES *remote_attributes,
                          VIP_CONN_HANDLE *request);
VIP_RETURN VipConnectAccept(VIP_CONN_HANDLE request, VIP_VI_HANDLE vi);
VIP_RETURN VipConnectReject(VIP_CONN_HANDLE request);
VIP_RETURN VipConnectRequest(VIP_VI_HANDLE vi, VIP_NET_ADDRESS *local, VIP_NET_ADDRESS *remote,
                             VIP_ULONG timeout, VIP_VI_ATTRIBUTES *remote_attributes);
VIP_RETURN VipConnectPeerRequest(VIP_VI_HANDLE vi, VIP_NET_ADDRESS *local, VIP_NET_ADDRESS *remote,
                                 VIP_ULONG timeout);
VIP_RETURN VipConnectPeerDone(VIP_VI_HANDLE vi, VIP_VI_ATTRIBUTES *remote_attributes);
VIP_RETURN VipConnectPeerWait(VIP_VI_HANDLE vi, VIP_VI_ATTRIBUTES *remote_attributes);
/*
 * At Reliable Delivery it returns once the peer's host has every send that completed, as does
 * VipCloseNic. VIP_NOT_REACHABLE from either says that some may be lost; the rest is done.
 */
VIP_RETURN VipDisconnect(VIP_VI_HANDLE vi);

/*
 * Work queues. The memory handle is that of the descriptor itself. VIP_DESCRIPTOR_ERROR comes with
 * a descriptor that failed, or with NULL when the queue is empty. A notification happens once.
 */
VIP_RETURN VipPostSend(VIP_VI_HANDLE vi, VIP_DESCRIPTOR *descriptor, VIP_MEM_HANDLE memory);
VIP_RETURN VipPostRecv(VIP_VI_HANDLE vi, VIP_DESCRIPTOR *descriptor, VIP_MEM_HANDLE memory);
VIP_RETURN VipSendDone(VIP_VI_HANDLE vi, VIP_DESCRIPTOR **descriptor);
VIP_RETURN VipRecvDone(VIP_VI_HANDLE vi, VIP_DESCRIPTOR **descriptor);
VIP_RETURN VipSendWait(VIP_VI_HANDLE vi, VIP_ULONG timeout, VIP_DESCRIPTOR **descriptor);
VIP_RETURN VipRecvWait(VIP_VI_HANDLE vi, VIP_ULONG timeout, VIP_DESCRIPTOR **descriptor);
VIP_RETURN VipSendNotify(VIP_VI_HANDLE vi, VIP_PVOID context,
                         void (*handler)(VIP_PVOID, VIP_NIC_HANDLE, VIP_VI_HANDLE,
                                         VIP_DESCRIPTOR *));
VIP_RETURN VipRecvNotify(VIP_VI_HANDLE vi, VIP_PVOID context,
                         void (*handler)(VIP_PVOID, VIP_NIC_HANDLE, VIP_VI_HANDLE,
                                         VIP_DESCRIPTOR *));

/* Completion queues. An entry names a work queue, to dequeue with VipSendDone or VipRecvDone. */
VIP_RETURN VipCreateCQ(VIP_NIC_HANDLE nic, VIP_ULONG entries, VIP_CQ_HANDLE *cq);
VIP_RETURN VipDestroyCQ(VIP_CQ_HANDLE cq);
VIP_RETURN VipResizeCQ(VIP_CQ_HANDLE cq, VIP_ULONG entries);
VIP_RETURN VipCQDone(VIP_CQ_HANDLE cq, VIP_VI_HANDLE *vi, VIP_BOOLEAN *is_receive);
VIP_RETURN VipCQWait(VIP_CQ_HANDLE cq, VIP_ULONG timeout, VIP_VI_HANDLE *vi,
                     VIP_BOOLEAN *is_receive);
VIP_RETURN VipCQNotify(VIP_CQ_HANDLE cq, VIP_PVOID context,
                       void (*handler)(VIP_PVOID, VIP_NIC_HANDLE, VIP_VI_HANDLE, VIP_BOOLEAN));

/* The name service. A name is host, host:port or [address]:port. */
VIP_RETURN VipNSInit(VIP_NIC_HANDLE nic, VIP_PVOID unused);
VIP_RETURN VipNSGetHostByName(VIP_NIC_HANDLE nic, VIP_CHAR *name, VIP_NET_ADDRESS *address,
                              VIP_ULONG index);
VIP_RETURN VipNSGetHostByAddr(VIP_NIC_HANDLE nic, VIP_NET_ADDRESS *address, VIP_CHAR *name,
                              VIP_ULONG *name_length);
VIP_RETURN VipNSShutdown(VIP_NIC_HANDLE nic);

#ifdef __cplusplus
}
#endif

#endif

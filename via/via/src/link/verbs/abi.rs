//! The part of libibverbs that is used, declared by hand and loaded at run time. A test compares
//! every size, offset and constant here with `<infiniband/verbs.h>`.

use std::error::Error as _;
use std::ffi::{c_char, c_int, c_void};
use std::sync::OnceLock;

use libloading::os::unix::{Library as SharedObject, RTLD_NOW};

use crate::{Error, Result};

macro_rules! constants {
    ($($name:ident: $kind:ty = $value:expr;)*) => {
        $(pub const $name: $kind = $value;)*

        #[cfg(test)]
        fn constants() -> Vec<String> {
            vec![$(format!("IBV_{} == {}", stringify!($name), $name)),*]
        }
    };
}

/// `==` declares a whole structure, and `<=` the start of one that the library allocates or has
/// since extended. Fields that begin with `_` only take up room.
macro_rules! structures {
    ($($name:ident $extent:tt $c:literal { $($field:ident $(as $path:literal)?: $kind:ty,)* })*) => {
        $(
            #[repr(C)]
            #[derive(Clone, Copy, Debug)]
            pub struct $name {
                $(pub $field: $kind,)*
            }

            impl Default for $name {
                fn default() -> Self {
                    // SAFETY: every field is a number, a raw pointer or an optional function.
                    unsafe { std::mem::zeroed() }
                }
            }
        )*

        #[cfg(test)]
        fn layouts() -> Vec<String> {
            let mut claims = Vec::new();
            $(
                let c = concat!("struct ibv_", $c);
                claims.push(format!("{} {} sizeof({c})", size_of::<$name>(), stringify!($extent)));
                $(let [.., path] = [stringify!($field) $(, $path)?];
                if !path.starts_with('_') {
                    let offset = std::mem::offset_of!($name, $field);
                    claims.push(format!("offsetof({c}, {path}) == {offset}"));
                    claims.push(format!("sizeof((({c} *)0)->{path}) == {}", size_of::<$kind>()));
                })*
            )*
            claims
        }
    };
}

macro_rules! functions {
    ($($name:ident($($argument:ty),*) $(-> $result:ty)?;)*) => {
        #[derive(Debug)]
        pub struct Library {
            $(pub $name: unsafe extern "C" fn($($argument),*) $(-> $result)?,)*
            /// Keeps the functions loaded.
            _object: SharedObject,
        }

        impl Library {
            /// # Safety
            /// Whatever `object` exports under these names must be libibverbs' functions.
            unsafe fn look_up(object: SharedObject) -> Result<Self, libloading::Error> {
                Ok(Self {
                    // SAFETY: libibverbs' function has this signature.
                    $($name: *unsafe { object.get(concat!("ibv_", stringify!($name))) }?,)*
                    _object: object,
                })
            }
        }
    };
}

constants! {
    PORT_ACTIVE: u32 = 4;
    LINK_LAYER_ETHERNET: u8 = 2;
    QPF_GRH_REQUIRED: u8 = 1;
    MTU_256: u8 = 1;
    MTU_4096: u8 = 5;
    ACCESS_LOCAL_WRITE: u32 = 1;
    ACCESS_REMOTE_READ: u32 = 1 << 2;
    ACCESS_MW_BIND: u32 = 1 << 4;
    MW_TYPE_2: u32 = 2;
    QPT_RC: u32 = 2;
    QPS_INIT: u32 = 1;
    QPS_RTR: u32 = 2;
    QPS_RTS: u32 = 3;
    QPS_ERR: u32 = 6;
    QP_STATE: u32 = 1;
    QP_ACCESS_FLAGS: u32 = 1 << 3;
    QP_PKEY_INDEX: u32 = 1 << 4;
    QP_PORT: u32 = 1 << 5;
    QP_AV: u32 = 1 << 7;
    QP_PATH_MTU: u32 = 1 << 8;
    QP_TIMEOUT: u32 = 1 << 9;
    QP_RETRY_CNT: u32 = 1 << 10;
    QP_RNR_RETRY: u32 = 1 << 11;
    QP_RQ_PSN: u32 = 1 << 12;
    QP_MAX_QP_RD_ATOMIC: u32 = 1 << 13;
    QP_MIN_RNR_TIMER: u32 = 1 << 15;
    QP_SQ_PSN: u32 = 1 << 16;
    QP_MAX_DEST_RD_ATOMIC: u32 = 1 << 17;
    QP_DEST_QPN: u32 = 1 << 20;
    WR_SEND_WITH_IMM: u32 = 3;
    WR_RDMA_READ: u32 = 4;
    WR_LOCAL_INV: u32 = 7;
    WR_BIND_MW: u32 = 8;
    SEND_SIGNALED: u32 = 1 << 1;
    SEND_INLINE: u32 = 1 << 3;
    WC_SUCCESS: u32 = 0;
    WC_REM_ACCESS_ERR: u32 = 10;
    WC_WITH_IMM: u32 = 1 << 1;
}

#[repr(C, align(8))]
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Gid(pub [u8; 16]);

pub type Device = c_void;
pub type Pd = c_void;
pub type Cq = c_void;
type Post<Request> = unsafe extern "C" fn(*mut Qp, *mut Request, *mut *mut Request) -> c_int;

structures! {
    // The header's inline functions call through this table, and so must we.
    Context <= "context" {
        _device: [usize; 8],
        alloc_mw as "ops.alloc_mw": Option<unsafe extern "C" fn(*mut Pd, u32) -> *mut Mw>,
        _bind_mw: usize,
        dealloc_mw as "ops.dealloc_mw": Option<unsafe extern "C" fn(*mut Mw) -> c_int>,
        _create_cq: usize,
        poll_cq as "ops.poll_cq": Option<unsafe extern "C" fn(*mut Cq, c_int, *mut Wc) -> c_int>,
        req_notify_cq as "ops.req_notify_cq": Option<unsafe extern "C" fn(*mut Cq, c_int) -> c_int>,
        _others: [usize; 12],
        post_send as "ops.post_send": Option<Post<SendWr>>,
        post_recv as "ops.post_recv": Option<Post<RecvWr>>,
    }
    PortAttr <= "port_attr" {
        state: u32,
        _max_mtu: u32,
        active_mtu: u32,
        _tables: [u16; 11],
        lid: u16,
        _link: [u8; 10],
        link_layer: u8,
        flags: u8,
        _port_cap_flags2: u16,
    }
    CompChannel <= "comp_channel" {
        _context: usize,
        fd: c_int,
    }
    Qp <= "qp" {
        _parents: [usize; 6],
        _handle: u32,
        qp_num: u32,
    }
    Mr <= "mr" {
        _extent: [usize; 4],
        _handle: u32,
        lkey: u32,
        rkey: u32,
    }
    Mw <= "mw" {
        _parents: [usize; 2],
        rkey: u32,
    }
    QpInitAttr == "qp_init_attr" {
        _qp_context: usize,
        send_cq: *mut Cq,
        recv_cq: *mut Cq,
        _srq: usize,
        max_send_wr as "cap.max_send_wr": u32,
        max_recv_wr as "cap.max_recv_wr": u32,
        max_send_sge as "cap.max_send_sge": u32,
        max_recv_sge as "cap.max_recv_sge": u32,
        max_inline_data as "cap.max_inline_data": u32,
        qp_type: u32,
        _sq_sig_all: c_int,
    }
    AhAttr == "ah_attr" {
        dgid as "grh.dgid": Gid,
        _flow_label: u32,
        sgid_index as "grh.sgid_index": u8,
        hop_limit as "grh.hop_limit": u8,
        traffic_class as "grh.traffic_class": u8,
        _padding: u8,
        dlid: u16,
        sl: u8,
        _path_bits_and_rate: [u8; 2],
        is_global: u8,
        port_num: u8,
    }
    QpAttr == "qp_attr" {
        qp_state: u32,
        _cur_qp_state: u32,
        path_mtu: u32,
        _migration_and_qkey: [u32; 2],
        rq_psn: u32,
        sq_psn: u32,
        dest_qp_num: u32,
        qp_access_flags: u32,
        _cap: [u32; 5],
        ah_attr: AhAttr,
        _alt_ah_attr: AhAttr,
        pkey_index: u16,
        _draining: [u8; 4],
        max_rd_atomic: u8,
        max_dest_rd_atomic: u8,
        min_rnr_timer: u8,
        port_num: u8,
        timeout: u8,
        retry_cnt: u8,
        rnr_retry: u8,
        _alternate: [u8; 2],
        _rate_limit: u32,
    }
    Sge == "sge" {
        addr: u64,
        length: u32,
        lkey: u32,
    }
    SendWr == "send_wr" {
        wr_id: u64,
        _next: usize,
        sg_list: *mut Sge,
        num_sge: c_int,
        opcode: u32,
        send_flags: u32,
        // Also `invalidate_rkey`, with which it is a union.
        imm_data: u32,
        remote_addr as "wr.rdma.remote_addr": u64,
        rkey as "wr.rdma.rkey": u32,
        _atomic_and_xrc: [u32; 7],
        mw as "bind_mw.mw": *mut Mw,
        mw_rkey as "bind_mw.rkey": u32,
        mw_mr as "bind_mw.bind_info.mr": *mut Mr,
        mw_addr as "bind_mw.bind_info.addr": u64,
        mw_length as "bind_mw.bind_info.length": u64,
        mw_access as "bind_mw.bind_info.mw_access_flags": u32,
    }
    RecvWr == "recv_wr" {
        wr_id: u64,
        _next: usize,
        sg_list: *mut Sge,
        num_sge: c_int,
    }
    Wc == "wc" {
        wr_id: u64,
        status: u32,
        _opcode_and_vendor_err: [u32; 2],
        byte_len: u32,
        imm_data: u32,
        _queue_pairs: [u32; 2],
        wc_flags: u32,
        _path: [u16; 3],
    }
}

functions! {
    get_device_list(*mut c_int) -> *mut *mut Device;
    free_device_list(*mut *mut Device);
    get_device_name(*mut Device) -> *const c_char;
    open_device(*mut Device) -> *mut Context;
    close_device(*mut Context) -> c_int;
    query_port(*mut Context, u8, *mut PortAttr) -> c_int;
    alloc_pd(*mut Context) -> *mut Pd;
    dealloc_pd(*mut Pd) -> c_int;
    reg_mr(*mut Pd, *mut c_void, usize, u32) -> *mut Mr;
    dereg_mr(*mut Mr) -> c_int;
    create_comp_channel(*mut Context) -> *mut CompChannel;
    destroy_comp_channel(*mut CompChannel) -> c_int;
    create_cq(*mut Context, c_int, *mut c_void, *mut CompChannel, c_int) -> *mut Cq;
    destroy_cq(*mut Cq) -> c_int;
    get_cq_event(*mut CompChannel, *mut *mut Cq, *mut *mut c_void) -> c_int;
    ack_cq_events(*mut Cq, u32);
    create_qp(*mut Pd, *mut QpInitAttr) -> *mut Qp;
    modify_qp(*mut Qp, *mut QpAttr, u32) -> c_int;
    destroy_qp(*mut Qp) -> c_int;
}

fn load(name: &str) -> Result<Library> {
    // SAFETY: libibverbs' initialisers may run on any thread, and the functions are its own.
    let loaded = unsafe {
        SharedObject::open(Some(name), RTLD_NOW).and_then(|object| Library::look_up(object))
    };
    loaded.map_err(|error| {
        let cause = error.source().unwrap_or(&error);
        Error::resource(format!("cannot load libibverbs: {cause}; install rdma-core"))
    })
}

pub fn library() -> Result<&'static Library> {
    static LIBRARY: OnceLock<Library> = OnceLock::new();
    match LIBRARY.get() {
        Some(library) => Ok(library),
        None => load("libibverbs.so.1").map(|library| LIBRARY.get_or_init(|| library)),
    }
}

#[cfg(test)]
mod tests {
    use std::process::Command;

    use super::*;

    #[test]
    fn a_library_that_is_missing_or_is_another_is_an_error_with_a_cure() {
        for name in ["libabsent.so.1", "libc.so.6"] {
            let message = load(name).unwrap_err().to_string();
            assert!(message.contains(name) && message.ends_with("install rdma-core"), "{message}");
        }
    }

    #[test]
    #[ignore = "needs libibverbs-dev"]
    fn the_declarations_match_the_header() {
        let folder = tempfile::tempdir().unwrap();
        let source = folder.path().join("claims.c");
        let compile = |claims: &[String]| {
            let lines = claims.iter().map(|claim| format!("_Static_assert({claim}, {claim:?});\n"));
            let start = "#include <stddef.h>\n#include <infiniband/verbs.h>\n".to_owned();
            std::fs::write(&source, start + &String::from_iter(lines)).unwrap();
            Command::new("cc").arg("-fsyntax-only").arg(&source).output().unwrap()
        };
        let union = "offsetof(struct ibv_send_wr, imm_data) == \
                     offsetof(struct ibv_send_wr, invalidate_rkey)";
        let compiled = compile(&[constants(), layouts(), vec![union.into()]].concat());
        assert!(compiled.status.success(), "{}", String::from_utf8_lossy(&compiled.stderr));
        assert!(!compile(&["IBV_QPT_RC == 3".into()]).status.success());
        library().unwrap();
    }
}

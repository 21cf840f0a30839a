layout! {
    /// What an agent can do, and where it sends requests that it redirects.
    ClassPortInfo[72] {
        base_version, set_base_version: u8 = [0, 0, 8];
        class_version, set_class_version: u8 = [1, 0, 8];
        capability_mask, set_capability_mask: u16 = [2, 0, 16];
        capability_mask2, set_capability_mask2: u32 = [4, 0, 27];
        response_time, set_response_time: u8 = [7, 3, 5];
        redirect_sl, set_redirect_sl: u8 = [25, 0, 4];
        redirect_lid, set_redirect_lid: u16 = [28, 0, 16];
        redirect_pkey, set_redirect_pkey: u16 = [30, 0, 16];
        redirect_qp, set_redirect_qp: u32 = [33, 0, 24];
        redirect_qkey, set_redirect_qkey: u32 = [36, 0, 32];
    }
}

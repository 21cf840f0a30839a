//! Subnet administration, as far as asking the manager for one path or one multicast group.

use super::{ClassPortInfo, MAD_LEN, attribute_ids, mad_parts};
use crate::{AttributeId, Class, Layout, MadHeader, Method};

/// Where the first record starts. A reply can end with its last record, short of 256 bytes.
pub const RECORD_OFFSET: usize = 56;

/// A record of the subnet administration class.
pub trait SaAttribute: Layout {
    /// Its number.
    const ID: AttributeId;
}

attribute_ids!(SaAttribute { ClassPortInfo = 0x01, PathRecord = 0x35, McMemberRecord = 0x38, });

layout! {
    /// A whole subnet administration MAD. `record_stride` counts units of 8 bytes.
    SaMad[MAD_LEN] {
        record_stride, set_record_stride: u16 = [44, 0, 16];
        component_mask, set_component_mask: u64 = [48, 0, 64];
    }
    secret { sm_key, set_sm_key = [36, 0, 64]; }
}

mad_parts!(SaMad, SaAttribute, RECORD_OFFSET, 200);

impl SaMad {
    /// The class version of subnet administration.
    pub const VERSION: u8 = 2;

    /// A Get of the one record that equals `pattern` in the fields that `component_mask` names.
    pub fn get<A: SaAttribute>(pattern: &A, component_mask: u64) -> Self {
        let mut mad = Self::default();
        *mad.header_mut() = MadHeader::new(Class::SA, Self::VERSION, Method::GET, A::ID);
        mad.set_component_mask(component_mask).attribute_mut::<A>().clone_from(pattern);
        mad
    }
}

layout! {
    /// How one port reaches another.
    PathRecord[64] {
        destination_prefix, set_destination_prefix: u64 = [8, 0, 64];
        destination_guid, set_destination_guid: u64 = [16, 0, 64];
        source_prefix, set_source_prefix: u64 = [24, 0, 64];
        source_guid, set_source_guid: u64 = [32, 0, 64];
        destination_lid, set_destination_lid: u16 = [40, 0, 16];
        source_lid, set_source_lid: u16 = [42, 0, 16];
        pkey, set_pkey: u16 = [50, 0, 16];
        sl, set_sl: u8 = [53, 4, 4];
    }
}

impl PathRecord {
    /// The component mask that selects a path by the prefix and GUID of both ends.
    pub const BY_GIDS: u64 = 0x0C;
    /// The one that selects it by the LIDs of both ends.
    pub const BY_LIDS: u64 = 0x30;
}

layout! {
    /// A multicast group. `mtu` is 1 for 256 bytes up to 5 for 4,096.
    McMemberRecord[52] {
        group_prefix, set_group_prefix: u64 = [0, 0, 64];
        group_id, set_group_id: u64 = [8, 0, 64];
        mtu, set_mtu: u8 = [38, 2, 6];
        pkey, set_pkey: u16 = [40, 0, 16];
        rate, set_rate: u8 = [42, 2, 6];
    }
}

impl McMemberRecord {
    /// The component mask that selects a group by its GID.
    pub const BY_GID: u64 = 1;
    /// The gigabits a second of each `rate`, from code 2 on.
    pub const GBPS: [f32; 23] = [
        2.5, 10.0, 30.0, 5.0, 20.0, 40.0, 60.0, 80.0, 120.0, 14.0, 56.0, 112.0, 168.0, 25.0, 100.0,
        200.0, 300.0, 28.0, 50.0, 400.0, 600.0, 800.0, 1200.0,
    ];

    /// IPoIB's broadcast group in the partition `pkey`.
    pub fn broadcast(pkey: u16) -> Self {
        let mut group = Self::default();
        group
            .set_group_prefix(0xFF12_401B_8000_0000 | u64::from(pkey) << 16)
            .set_group_id(0xFFFF_FFFF);
        group
    }
}

//! Subnet administration, as far as asking the manager for one path.

use super::{MAD_LEN, attribute_ids, mad_parts};
use crate::{AttributeId, Class, Layout, MadHeader, Method};

/// Where the first record starts. A reply can end with its last record, short of 256 bytes.
pub const RECORD_OFFSET: usize = 56;

/// A record of the subnet administration class.
pub trait SaAttribute: Layout {
    /// Its number.
    const ID: AttributeId;
}

attribute_ids!(SaAttribute { PathRecord = 0x35, });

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
}

//! The bytes of management datagrams.

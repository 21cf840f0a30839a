//! Keeps a server's memory from creeping up.

/// Left alone, glibc learns to keep a sweep's large arrays in each thread's heap, where their holes
/// add a third to the memory of a large fabric. With fixed thresholds they go back to the kernel.
#[allow(unsafe_code)]
pub(super) fn give_back_large_blocks() {
    #[cfg(target_env = "gnu")]
    for (threshold, bytes) in
        [(libc::M_MMAP_THRESHOLD, 256 << 10), (libc::M_TRIM_THRESHOLD, 1 << 20)]
    {
        // SAFETY: it takes two integers, and is called before the server starts its threads.
        unsafe { libc::mallopt(threshold, bytes) };
    }
}

//! Makes the nonces that tell a [`Text`](crate::Text) from any other string in a reply.

use crate::Result;

/// Returns 32 random hex digits.
pub(crate) fn nonce() -> Result<String> {
    Ok(format!("{:016x}{:016x}", number()?, number()?))
}

/// The standard library has no randomness on this target, but the host gives every module WASI's.
#[cfg(target_arch = "wasm32")]
fn number() -> Result<u64> {
    use crate::{abi::Code, Error};

    #[link(wasm_import_module = "wasi_snapshot_preview1")]
    extern "C" {
        fn random_get(buffer: *mut u8, length: usize) -> i32;
    }

    let mut bytes = [0; 8];
    // SAFETY: the host writes only to the buffer, whose length it is given.
    match unsafe { random_get(bytes.as_mut_ptr(), bytes.len()) } {
        0 => Ok(u64::from_le_bytes(bytes)),
        errno => Err(Error::new(Code::Io, format!("random_get: errno {errno}"))),
    }
}

/// In native tests, each `RandomState` has its own random key.
#[cfg(not(target_arch = "wasm32"))]
fn number() -> Result<u64> {
    use std::hash::{BuildHasher, RandomState};

    Ok(RandomState::new().hash_one(()))
}

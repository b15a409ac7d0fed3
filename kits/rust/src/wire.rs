//! Frames, and what the generated types are built on.

use serde::de::DeserializeOwned;
use serde::{Deserialize, Deserializer, Serialize};

/// Names something that the host holds for a plugin, such as a session, process, log or lock.
/// As an owner, the default handle means the calling task, unless the operation says otherwise.
#[derive(Clone, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
pub struct Handle(pub String);

impl Handle {
    /// The owner that lasts as long as the task's sandbox.
    pub fn sandbox() -> Self {
        Handle(crate::abi::SANDBOX.into())
    }
}

/// The arguments or result of an operation that has none.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Empty {}

pub(crate) fn is_default<T: Default + PartialEq>(value: &T) -> bool {
    *value == T::default()
}

/// The host may send an empty list or object as null.
pub(crate) fn null_as_default<'de, D, T>(from: D) -> Result<T, D::Error>
where
    D: Deserializer<'de>,
    T: Default + Deserialize<'de>,
{
    Ok(Option::deserialize(from)?.unwrap_or_default())
}

pub(crate) fn encode(head: &impl Serialize) -> serde_json::Result<Vec<u8>> {
    let mut frame = serde_json::to_vec(head)?;
    frame.push(b'\n');
    Ok(frame)
}

/// Decodes the first line of a frame, and returns the payload after it.
pub(crate) fn decode<Head: DeserializeOwned>(frame: &[u8]) -> serde_json::Result<(Head, &[u8])> {
    let mut parts = frame.splitn(2, |&byte| byte == b'\n');
    let head = serde_json::from_slice(parts.next().unwrap_or_default())?;
    Ok((head, parts.next().unwrap_or_default()))
}

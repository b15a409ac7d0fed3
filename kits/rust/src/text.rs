//! Output in replies. It stays in the host, which splices it in at marks.

use std::cell::RefCell;

use serde::{Serialize, Serializer};
use serde_json::Value;

use crate::abi::{Encoding, Handle, Log, Part, Splice};

thread_local! {
    /// The running task's nonce, with which each serialised [`Text`] begins.
    pub(crate) static NONCE: RefCell<String> = RefCell::default();
}

/// A string in a reply whose bytes the host supplies from logs, so that output of any size
/// costs the plugin nothing. It has that meaning only in the replies and streams of the task
/// that serialises it: to store a text, store its parts.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Text {
    pub parts: Vec<Part>,
    pub encoding: Encoding,
    /// Cuts the middle out of longer text; 0 keeps it all.
    pub max_chars: i64,
}

impl Text {
    /// All of a log, as far as it is described.
    pub fn of(log: &Log) -> Self {
        Text::range(&log.handle, 0, log.end)
    }

    /// The bytes of a log from one offset up to another.
    pub fn range(log: &Handle, from: i64, to: i64) -> Self {
        let part = Part {
            log: log.clone(),
            from,
            to,
            ..Part::default()
        };
        Text {
            parts: if from < to { vec![part] } else { vec![] },
            ..Text::default()
        }
    }
}

impl Serialize for Text {
    fn serialize<S: Serializer>(&self, to: S) -> Result<S::Ok, S::Error> {
        if self.parts.is_empty() {
            return to.serialize_str("");
        }
        let splice = serde_json::to_string(&Splice {
            mark: String::new(),
            parts: self.parts.clone(),
            r#as: self.encoding.clone(),
            max_chars: self.max_chars,
        })
        .map_err(serde::ser::Error::custom)?;
        NONCE.with_borrow(|nonce| to.serialize_str(&format!("{nonce}{splice}")))
    }
}

/// Text that code has printed, as one of the outputs of a [`CodeResult`](crate::abi::CodeResult).
#[derive(Clone, Debug, Default, PartialEq, Serialize)]
#[serde(tag = "output_type", rename = "stream")]
pub struct StreamOutput {
    /// "stdout" or "stderr".
    pub name: &'static str,
    pub text: Text,
}

impl StreamOutput {
    /// An output for each of the two logs that is not empty.
    pub fn of(stdout: &Log, stderr: &Log) -> Vec<Self> {
        [("stdout", Text::of(stdout)), ("stderr", Text::of(stderr))]
            .into_iter()
            .filter(|(_, text)| !text.parts.is_empty())
            .map(|(name, text)| StreamOutput { name, text })
            .collect()
    }
}

/// Encodes a value as JSON with a mark for each [`Text`], and lists their splices in order.
pub(crate) fn encode(value: &impl Serialize) -> serde_json::Result<(Vec<u8>, Vec<Splice>)> {
    let (mut value, mut splices) = (serde_json::to_value(value)?, vec![]);
    NONCE.with_borrow(|nonce| place_marks(&mut value, nonce, &mut splices))?;
    Ok((serde_json::to_vec(&value)?, splices))
}

fn place_marks(value: &mut Value, nonce: &str, into: &mut Vec<Splice>) -> serde_json::Result<()> {
    match value {
        Value::Array(items) => items
            .iter_mut()
            .try_for_each(|item| place_marks(item, nonce, into)),
        Value::Object(members) => members
            .values_mut()
            .try_for_each(|member| place_marks(member, nonce, into)),
        Value::String(text) if text.starts_with(nonce) => {
            let splice: Splice = serde_json::from_str(&text[nonce.len()..])?;
            *text = format!("{nonce}{}", into.len());
            let mark = text.clone();
            into.push(Splice { mark, ..splice });
            Ok(())
        }
        _ => Ok(()),
    }
}

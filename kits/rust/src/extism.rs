//! Carries frames in Extism memory, with the stock Extism PDK.

use std::cell::RefCell;

use extism_pdk::{log, LogLevel, Memory};

use crate::abi::Code;
use crate::instance::Instance;
use crate::{Error, Handlers, Result};

#[link(wasm_import_module = "extism:host/user")]
extern "C" {
    fn sandhost_call(frame: u64) -> u64;
}

thread_local! {
    static INSTANCE: RefCell<Option<Instance>> = RefCell::default();
}

fn call(frame: Vec<u8>) -> Result<Vec<u8>> {
    let sent = Memory::from_bytes(frame).map_err(|cause| Error::new(Code::Io, cause))?;
    // SAFETY: the host takes any block of Extism memory, and answers with another.
    let answer = Memory::find(unsafe { sandhost_call(sent.offset()) });
    sent.free();
    let answer = answer.ok_or_else(|| Error::new(Code::Io, "the host gave no result"))?;
    let result = answer.to_vec();
    answer.free();
    Ok(result)
}

/// The body of the export that [`plugin!`](crate::plugin) declares.
pub fn event(handlers: fn() -> Handlers) -> i32 {
    let outcome = INSTANCE.with_borrow_mut(|instance| {
        let instance = instance.get_or_insert_with(|| {
            std::panic::set_hook(Box::new(|panic| log!(LogLevel::Error, "{panic}")));
            Instance::new(handlers(), call)
        });
        instance.handle(&extism_pdk::input_bytes())
    });
    if let Err(error) = &outcome {
        log!(LogLevel::Error, "{error}");
    }
    outcome.is_err().into()
}

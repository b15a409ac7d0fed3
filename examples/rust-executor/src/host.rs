//! The Sandhost ABI as `async` calls. Each task is a future, which is polled
//! when the task starts and again for each of its pending results.

use std::cell::{Cell, RefCell};
use std::collections::BTreeMap;
use std::future::{poll_fn, Future};
use std::pin::Pin;
use std::task::{Context, Poll, Waker};

use extism_pdk::{host_fn, plugin_fn, FnResult};
use serde::de::DeserializeOwned;
use serde::Deserialize;
use serde_json::{json, Value};

#[host_fn]
extern "ExtismHost" {
    fn sandhost_call(frame: Vec<u8>) -> Vec<u8>;
}

type Running = Pin<Box<dyn Future<Output = ()>>>;

thread_local! {
    static WAITING: RefCell<BTreeMap<u64, Running>> = RefCell::default();
    /// The pending number and the result frame of the event in hand.
    static ARRIVED: Cell<Option<(u64, Vec<u8>)>> = Cell::default();
}

/// A failed operation, or a handler's own failure under one of the ABI's codes.
#[derive(Deserialize)]
pub struct Error {
    code: String,
    message: String,
}

impl Error {
    pub fn new(code: &str, message: impl ToString) -> Self {
        let (code, message) = (code.to_string(), message.to_string());
        Error { code, message }
    }

    fn status(&self) -> u16 {
        match self.code.as_str() {
            "invalid" => 400,
            "denied" => 403,
            "not_found" => 404,
            "conflict" | "closed" | "bad_handle" => 409,
            "limit" => 429,
            "cancelled" => 499,
            "unsupported" => 501,
            "unavailable" => 503,
            "timeout" => 504,
            _ => 500,
        }
    }
}

impl<E: std::fmt::Display> From<E> for Error {
    fn from(cause: E) -> Self {
        Error::new("io", cause)
    }
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct Event {
    r#type: String,
    task: u64,
    pending: u64,
    handler: String,
    request: Option<Value>,
}

#[derive(Deserialize)]
struct Outcome {
    #[serde(default)]
    ok: Value,
    error: Option<Error>,
    pending: Option<u64>,
}

/// Decodes the first line of a frame, and returns the payload after it.
fn decode<Head: DeserializeOwned>(frame: &[u8]) -> serde_json::Result<(Head, &[u8])> {
    let mut parts = frame.splitn(2, |&byte| byte == b'\n');
    let head = serde_json::from_slice(parts.next().unwrap_or_default())?;
    Ok((head, parts.next().unwrap_or_default()))
}

/// One run of a handler.
#[derive(Clone, Copy)]
pub struct Task(u64);

impl Task {
    /// Performs an operation, and returns its result and that result's payload.
    /// Other tasks run while it is pending.
    pub async fn call<Out: DeserializeOwned>(
        self,
        op: &str,
        args: Value,
        payload: &[u8],
    ) -> Result<(Out, Vec<u8>), Error> {
        let head = json!({"op": op, "task": self.0, "args": args});
        let call = [format!("{head}\n").as_bytes(), payload].concat();
        // SAFETY: the host takes any bytes, and answers with a block of Extism memory.
        let mut frame = unsafe { sandhost_call(call) }?;
        if let Some(number) = decode::<Outcome>(&frame)?.0.pending {
            frame = poll_fn(|_| match ARRIVED.take() {
                Some((arrived, frame)) if arrived == number => Poll::Ready(frame),
                other => {
                    ARRIVED.set(other);
                    Poll::Pending
                }
            })
            .await;
        }
        let (outcome, payload) = decode::<Outcome>(&frame)?;
        match outcome.error {
            Some(error) => Err(error),
            None => Ok((serde_json::from_value(outcome.ok)?, payload.to_vec())),
        }
    }

    async fn run(self, event: Event, input: Vec<u8>) {
        // Where these calls fail, nobody is left to tell.
        let result = crate::handle(self, &event.handler, &input).await;
        if let (Err(error), Some(_)) = (result, event.request) {
            let args = json!({"status": error.status()});
            let body =
                json!({"success": false, "message": error.message, "data": null, "hint": null})
                    .to_string();
            let _ = self
                .call::<Value>("reply.send", args, body.as_bytes())
                .await;
        }
        let _ = self.call::<Value>("task.done", json!({}), &[]).await;
    }
}

#[plugin_fn]
pub fn sandhost_event(frame: Vec<u8>) -> FnResult<()> {
    let (event, payload) = decode::<Event>(&frame)?;
    let id = event.task;
    let future: Option<Running> = match event.r#type.as_str() {
        "task" => Some(Box::pin(Task(id).run(event, payload.to_vec()))),
        "result" => {
            ARRIVED.set(Some((event.pending, payload.to_vec())));
            WAITING.with_borrow_mut(|waiting| waiting.remove(&id))
        }
        _ => None,
    };
    if let Some(mut future) = future {
        let mut context = Context::from_waker(Waker::noop());
        if future.as_mut().poll(&mut context).is_pending() {
            WAITING.with_borrow_mut(|waiting| waiting.insert(id, future));
        }
    }
    ARRIVED.take();
    Ok(())
}

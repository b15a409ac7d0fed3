use std::cell::{Cell, RefCell};
use std::collections::BTreeMap;
use std::future::{poll_fn, Future, IntoFuture};
use std::marker::PhantomData;
use std::pin::Pin;
use std::rc::Rc;
use std::task::{Poll, Waker};

use serde::de::DeserializeOwned;
use serde::Serialize;
use serde_json::{json, Value};

use crate::abi::{self, Code, Handle};
use crate::instance::Link;
use crate::{text, wire, Error, Result};

/// The name of an operation, typed by its arguments and its result. All are in [`operations`](crate::operations).
pub struct Op<Args, Out> {
    pub name: &'static str,
    types: PhantomData<fn(Args) -> Out>,
}

impl<Args, Out> Op<Args, Out> {
    /// Names an operation, such as one of a newer host.
    pub const fn new(name: &'static str) -> Self {
        let types = PhantomData;
        Op { name, types }
    }
}

/// An operation that is performed when it is awaited.
#[must_use = "an operation does nothing until it is awaited"]
pub struct Operation<Out> {
    task: Task,
    name: &'static str,
    frame: Result<Vec<u8>>,
    result: PhantomData<Out>,
}

impl<Out: DeserializeOwned + Default> Operation<Out> {
    /// Adds to the call's payload, such as a process's stdin or a file's content.
    pub fn payload(mut self, bytes: impl AsRef<[u8]>) -> Self {
        if let Ok(frame) = &mut self.frame {
            frame.extend_from_slice(bytes.as_ref());
        }
        self
    }

    /// Performs the operation, and returns its result with that result's payload.
    pub async fn with_payload(self) -> Result<(Out, Vec<u8>)> {
        let state = &self.task.0;
        let mut frame = (state.link.call)(self.frame?)?;
        loop {
            let (result, payload) = wire::decode::<abi::Result<Out>>(&frame)?;
            if let Some(error) = result.error {
                return Err(Error::from_host(error));
            }
            if result.pending == 0 {
                if self.name.starts_with("reply.") {
                    state.replied.set(true);
                }
                return Ok((result.ok.unwrap_or_default(), payload.to_vec()));
            }
            frame = self.task.result_of(result.pending).await;
        }
    }
}

impl<Out: DeserializeOwned + Default + 'static> IntoFuture for Operation<Out> {
    type Output = Result<Out>;
    type IntoFuture = Pin<Box<dyn Future<Output = Result<Out>>>>;

    fn into_future(self) -> Self::IntoFuture {
        Box::pin(async { Ok(self.with_payload().await?.0) })
    }
}

/// One run of a handler. What it owns is closed when the handler returns.
#[derive(Clone)]
pub struct Task(pub(crate) Rc<State>);

pub(crate) struct State {
    link: Rc<Link>,
    event: abi::Event,
    pub(crate) nonce: String,
    pub(crate) replied: Cell<bool>,
    hints: RefCell<Vec<String>>,
    /// Result frames that have arrived, and the futures that wait for others, by pending number.
    results: RefCell<BTreeMap<u64, Vec<u8>>>,
    wakers: RefCell<BTreeMap<u64, Waker>>,
}

impl Task {
    pub(crate) fn new(link: Rc<Link>, event: abi::Event, nonce: String) -> Self {
        let notes = event.request.as_ref().map(|request| request.notes.clone());
        Task(Rc::new(State {
            link,
            event,
            nonce,
            replied: Cell::default(),
            hints: RefCell::new(notes.unwrap_or_default()),
            results: RefCell::default(),
            wakers: RefCell::default(),
        }))
    }

    pub(crate) fn complete(&self, pending: u64, frame: Vec<u8>) {
        self.0.results.borrow_mut().insert(pending, frame);
        let waker = self.0.wakers.borrow_mut().remove(&pending);
        waker.into_iter().for_each(Waker::wake);
    }

    async fn result_of(&self, pending: u64) -> Vec<u8> {
        poll_fn(|context| {
            if let Some(frame) = self.0.results.borrow_mut().remove(&pending) {
                return Poll::Ready(frame);
            }
            let waker = context.waker().clone();
            self.0.wakers.borrow_mut().insert(pending, waker);
            Poll::Pending
        })
        .await
    }

    /// The event that started the task, with its `request` and its `principal`.
    pub fn event(&self) -> &abi::Event {
        &self.0.event
    }

    /// Decodes the plugin's settings. Durations are milliseconds, and sizes are bytes.
    pub fn settings<T: DeserializeOwned>(&self) -> Result<T> {
        Ok(serde_json::from_slice(&self.0.link.settings.borrow())?)
    }

    /// Prepares any operation. Each also has a method of its own, such as [`Task::proc_spawn`].
    pub fn call<Args: Serialize, Out>(&self, op: Op<Args, Out>, args: &Args) -> Operation<Out> {
        let (name, task) = (op.name, self.0.event.task);
        let op = name.to_string();
        Operation {
            task: self.clone(),
            name,
            frame: wire::encode(&abi::Call { op, task, args }).map_err(Error::from),
            result: PhantomData,
        }
    }

    /// Writes to the server's log at "debug", "info", "warn" or "error".
    pub async fn log(&self, level: &str, message: impl ToString) {
        let (level, message) = (level.to_string(), message.to_string());
        let _ = self.task_log(abi::LogLine { level, message }).await; // nowhere else to say it
    }

    /// Waits for a process to end, and returns its status.
    pub async fn wait_for_exit(&self, process: &Handle) -> Result<abi::Proc> {
        let exit = abi::Condition {
            when: abi::When::Exit,
            handle: process.clone(),
            ..Default::default()
        };
        let (r#for, timeout) = (vec![exit], 0);
        let fired = self.wait(abi::WaitArgs { r#for, timeout }).await?;
        let closed = || Error::new(Code::BadHandle, "the process was closed");
        fired.proc.ok_or_else(closed)
    }

    /// Adds a sentence to the hint of the reply.
    pub fn add_hint(&self, sentence: impl ToString) {
        self.0.hints.borrow_mut().push(sentence.to_string());
    }

    /// Answers now with data in the usual envelope. The handler may go on.
    pub async fn reply(&self, data: &impl Serialize) -> Result<()> {
        let mut body = self.envelope(true, "Operation successful");
        body["data"] = serde_json::to_value(data)?;
        self.reply_json(200, &body).await
    }

    /// Answers with a body as it is, with no envelope around it.
    pub async fn reply_json(&self, status: i64, body: &impl Serialize) -> Result<()> {
        let (payload, splices) = text::encode(body)?;
        let args = abi::ReplyArgs {
            status,
            splices,
            ..Default::default()
        };
        self.reply_send(args).payload(payload).await.map(drop)
    }

    /// Writes a value as JSON to a stream: on a WebSocket, as one message.
    pub async fn send_json(&self, stream: &Handle, value: &impl Serialize) -> Result<()> {
        self.send(stream, "", value, "").await
    }

    /// Writes a server-sent event whose data is a value as JSON.
    pub async fn send_event(&self, to: &Handle, name: &str, data: &impl Serialize) -> Result<()> {
        let head = format!("event: {name}\ndata: ");
        self.send(to, &head, data, "\n\n").await
    }

    async fn send(&self, to: &Handle, head: &str, value: &impl Serialize, end: &str) -> Result<()> {
        let (body, splices) = text::encode(value)?;
        let args = abi::SendArgs {
            stream: to.clone(),
            splices,
            ..Default::default()
        };
        let send = self.stream_send(args).payload(head).payload(body);
        send.payload(end).await.map(drop)
    }

    fn envelope(&self, success: bool, message: &str) -> Value {
        let hint = Some(self.0.hints.borrow().join(" ")).filter(|hint| !hint.is_empty());
        json!({"success": success, "message": message, "data": null, "hint": hint})
    }

    /// Tells the caller of a handler's error, or else the server's log.
    pub(crate) async fn report(&self, error: Error) {
        if self.0.event.request.is_none() || self.0.replied.get() {
            if !matches!(error.code, Code::BadHandle | Code::Closed | Code::Cancelled) {
                let handler = &self.0.event.handler;
                let line = format!("handler {handler:?}: {error}");
                self.log("warn", line).await;
            }
            return;
        }
        let mut body = self.envelope(false, &error.to_string());
        if let Some(field) = &error.field {
            let detail =
                json!({"loc": ["body", field], "msg": error.message, "type": "value_error"});
            body["detail"] = json!([detail]);
        }
        let _ = self.reply_json(error.status, &body).await; // the host answers for a task that could not
    }
}

use std::collections::BTreeMap;
use std::future::Future;
use std::pin::Pin;
use std::rc::Rc;

use serde::de::DeserializeOwned;
use serde::Serialize;

use crate::abi::{self, Action, Code, Handle, Verdict};
use crate::{Error, Result, Task};

type Handler = dyn Fn(Task, Vec<u8>) -> Pin<Box<dyn Future<Output = Result<()>>>>;

/// A plugin's handlers, by the names that plugin.toml and subscriptions give them.
#[derive(Default)]
pub struct Handlers(BTreeMap<String, Box<Handler>>);

impl Handlers {
    pub fn new() -> Self {
        Self::default()
    }

    /// Adds the handler of a route, tool or language. What it returns becomes the
    /// `data` of the reply, unless it has replied by itself.
    pub fn route<In, Out>(
        self,
        name: &str,
        handle: impl AsyncFn(Task, In) -> Result<Out> + 'static,
    ) -> Self
    where
        In: DeserializeOwned,
        Out: Serialize,
    {
        self.add(name, async move |task: Task, input: Vec<u8>| {
            let out = handle(task.clone(), decode_input(&task, input)?).await?;
            if task.0.replied.get() {
                return Ok(());
            }
            task.reply(&out).await
        })
    }

    /// Adds a handler for [`Task::subscribe`], a lock's rescue, `on_load` or `on_stop`.
    /// Where there is no state, its type is `()`.
    pub fn subscription<State: DeserializeOwned>(
        self,
        name: &str,
        handle: impl AsyncFn(Task, State, abi::Fired) -> Result<()> + 'static,
    ) -> Self {
        self.add(name, async move |task: Task, _| {
            let Some(fired) = task.event().fired.clone() else {
                return Err(Error::new(Code::Invalid, "it is for subscriptions"));
            };
            let state = State::deserialize(&task.event().state)?;
            handle(task, state, fired).await
        })
    }

    /// Adds a handler for the messages of [`Task::reply_websocket`]. It gets the socket's state and handle.
    pub fn messages<State: DeserializeOwned>(
        self,
        name: &str,
        handle: impl AsyncFn(Task, State, Handle, Vec<u8>) -> Result<()> + 'static,
    ) -> Self {
        self.add(name, async move |task: Task, message| {
            let state = State::deserialize(&task.event().state)?;
            let stream = task.event().stream.clone();
            handle(task, state, stream, message).await
        })
    }

    /// Adds a filter's `setup` handler, which may read the settings but has no operations.
    /// Its error stops the server's start or reload.
    pub fn setup(
        self,
        name: &str,
        handle: impl Fn(&Task) -> Result<abi::FilterSetup> + 'static,
    ) -> Self {
        self.add(name, async move |task: Task, _| {
            task.reply_json(200, &handle(&task)?).await
        })
    }

    /// Adds a filter's `before` handler. The default verdict passes the request, and an error refuses it.
    pub fn before(
        self,
        name: &str,
        handle: impl AsyncFn(Task, abi::FilterRequest) -> Result<Verdict> + 'static,
    ) -> Self {
        self.filter(name, handle)
    }

    /// Adds a filter's `after` handler. The default verdict passes the reply, and an error withholds it.
    pub fn after(
        self,
        name: &str,
        handle: impl AsyncFn(Task, abi::FilterResult) -> Result<Verdict> + 'static,
    ) -> Self {
        self.filter(name, handle)
    }

    fn filter<In: DeserializeOwned>(
        self,
        name: &str,
        handle: impl AsyncFn(Task, In) -> Result<Verdict> + 'static,
    ) -> Self {
        self.add(name, async move |task: Task, input: Vec<u8>| {
            let mut verdict = handle(task.clone(), decode_input(&task, input)?).await?;
            if verdict.action == Action::default() {
                verdict.action = Action::Pass;
            }
            task.reply_json(200, &verdict).await
        })
    }

    fn add(mut self, name: &str, run: impl AsyncFn(Task, Vec<u8>) -> Result<()> + 'static) -> Self {
        let run = Rc::new(run);
        let handler: Box<Handler> = Box::new(move |task, input| {
            let run = run.clone();
            Box::pin(async move { run(task, input).await })
        });
        let earlier = self.0.insert(name.into(), handler);
        assert!(earlier.is_none(), "handler {name:?} is registered twice");
        self
    }

    /// Returns the whole life of a task, from its handler to `task.done`.
    pub(crate) fn run(&self, task: Task, input: Vec<u8>) -> Pin<Box<dyn Future<Output = ()>>> {
        let name = task.event().handler.clone();
        let work = self.0.get(&name).map(|run| run(task.clone(), input));
        Box::pin(async move {
            let missing = || format!("the module has no handler {name:?}");
            let outcome = match work {
                Some(work) => work.await,
                None => Err(Error::new(Code::Unsupported, missing())),
            };
            if let Err(error) = outcome {
                task.report(error).await;
            }
            let _ = task.task_done().await; // nobody is left to tell
        })
    }
}

fn decode_input<In: DeserializeOwned>(task: &Task, input: Vec<u8>) -> Result<In> {
    let json = if input.is_empty() { b"{}" } else { &input[..] };
    serde_json::from_slice(json).map_err(|cause| {
        let handler = &task.event().handler;
        let message = format!("the request does not fit handler {handler:?}: {cause}");
        Error::with_status(422, message)
    })
}

impl Verdict {
    /// A verdict that answers 403 with a reason.
    pub fn refuse(reason: impl ToString) -> Self {
        Verdict {
            action: Action::Refuse,
            reason: reason.to_string(),
            ..Verdict::default()
        }
    }

    /// A verdict that has the request wait for an operator, who is shown the reason.
    pub fn hold(reason: impl ToString) -> Self {
        Verdict {
            action: Action::Hold,
            ..Verdict::refuse(reason)
        }
    }
}

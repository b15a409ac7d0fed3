//! Runs tasks. Each is a future, which is polled when it starts and again for each of its results.

use std::cell::RefCell;
use std::collections::BTreeMap;
use std::future::Future;
use std::pin::Pin;
use std::rc::Rc;
use std::task::{Context, Waker};

use crate::abi::{Event, EventType};
use crate::{random, text, wire, Handlers, Result, Task};

/// What all tasks share.
pub(crate) struct Link {
    /// Answers a call frame with a result frame.
    pub(crate) call: Box<dyn Fn(Vec<u8>) -> Result<Vec<u8>>>,
    pub(crate) settings: RefCell<Vec<u8>>,
}

type Running = (Task, Pin<Box<dyn Future<Output = ()>>>);

pub(crate) struct Instance {
    handlers: Handlers,
    link: Rc<Link>,
    waiting: BTreeMap<u64, Running>,
}

impl Instance {
    pub(crate) fn new(
        handlers: Handlers,
        call: impl Fn(Vec<u8>) -> Result<Vec<u8>> + 'static,
    ) -> Self {
        let (call, settings) = (Box::new(call), RefCell::new(b"{}".into()));
        Instance {
            handlers,
            link: Rc::new(Link { call, settings }),
            waiting: BTreeMap::new(),
        }
    }

    /// Takes one event, and returns when its task has ended or is waiting on the host.
    pub(crate) fn handle(&mut self, frame: &[u8]) -> Result<()> {
        let (event, payload) = wire::decode::<Event>(frame)?;
        match event.r#type {
            EventType::Init => *self.link.settings.borrow_mut() = payload.into(),
            EventType::Task => {
                let task = Task::new(self.link.clone(), event, random::nonce()?);
                self.poll((task.clone(), self.handlers.run(task, payload.into())));
            }
            EventType::Result => {
                if let Some(running) = self.waiting.remove(&event.task) {
                    running.0.complete(event.pending, payload.into());
                    self.poll(running);
                }
            }
            EventType::Unknown(_) => {}
        }
        Ok(())
    }

    fn poll(&mut self, (task, mut future): Running) {
        text::NONCE.set(task.0.nonce.clone());
        let mut context = Context::from_waker(Waker::noop());
        if future.as_mut().poll(&mut context).is_pending() {
            self.waiting.insert(task.event().task, (task, future));
        }
    }
}

//! A fake host, on which `cargo test` runs handlers natively.
//!
//! It has replies, processes that end at once, their logs, and files in memory. Script any
//! other operation with [`Host::on`]. It does not read plugin.toml, so it neither fills in
//! defaults nor checks grants; `sandhost plugin test` runs the built module with those.

use std::cell::RefCell;
use std::collections::{BTreeMap, VecDeque};
use std::rc::Rc;

use serde::de::DeserializeOwned;
use serde::Serialize;
use serde_json::{json, Value};

use crate::abi::{self, Code, Empty, Handle};
use crate::instance::Instance;
use crate::operations as ops;
use crate::{wire, Error, Handlers, Op, Result};

/// How a scripted process ends.
#[derive(Clone, Debug, Default)]
pub struct Outcome {
    pub stdout: String,
    pub stderr: String,
    pub exit_code: i64,
    pub timed_out: bool,
}

/// A process that a handler has asked for.
#[derive(Clone, Debug)]
pub struct Command {
    pub args: abi::SpawnArgs,
    pub stdin: String,
    /// The files that had been written by then, by path.
    pub files: BTreeMap<String, String>,
}

/// A whole reply, with its splices filled in.
#[derive(Clone, Debug)]
pub struct Reply {
    pub status: i64,
    pub body: Value,
}

impl Reply {
    /// Returns the `data` of a reply, and panics unless that is a success.
    #[track_caller]
    pub fn data<T: DeserializeOwned>(&self) -> T {
        assert_eq!(self.status, 200, "the handler failed: {}", self.body);
        T::deserialize(&self.body["data"]).expect("the reply's data has another type")
    }
}

type Fake = Box<dyn FnMut(&mut World, Value, &[u8]) -> Result<(Value, Vec<u8>)>>;

/// What the fake operations share.
#[derive(Default)]
struct World {
    logs: BTreeMap<Handle, String>,
    procs: BTreeMap<Handle, abi::Proc>,
    files: BTreeMap<String, String>,
    reply: Option<Reply>,
    /// The latest number given to a task, a handle or a pending operation.
    serial: u64,
}

#[derive(Default)]
struct Shared {
    world: World,
    fakes: BTreeMap<&'static str, Fake>,
    /// Result events that are yet to be delivered.
    results: VecDeque<Vec<u8>>,
}

/// Runs a plugin's handlers. Each operation is answered as pending first, as a server's may be.
pub struct Host {
    instance: Instance,
    shared: Rc<RefCell<Shared>>,
}

impl Host {
    pub fn new(handlers: Handlers) -> Self {
        let shared = Rc::<RefCell<Shared>>::default();
        let calls = shared.clone();
        let instance = Instance::new(handlers, move |frame| calls.borrow_mut().answer(&frame));
        let mut host = Host { instance, shared };
        host.fake_the_basics();
        host
    }

    /// Gives the plugin its settings, with durations in milliseconds and sizes in bytes.
    pub fn settings(&mut self, settings: impl Serialize) {
        self.deliver(json!({"type": "init"}), settings);
    }

    /// Scripts an operation. The function gets the arguments and the payload, and returns the result and its payload.
    pub fn on<Args: DeserializeOwned, Out: Serialize>(
        &mut self,
        op: Op<Args, Out>,
        mut answer: impl FnMut(Args, &[u8]) -> Result<(Out, Vec<u8>)> + 'static,
    ) {
        self.fake(op, move |_, args, payload| answer(args, payload));
    }

    /// Says what each process does.
    pub fn on_spawn(&mut self, mut run: impl FnMut(Command) -> Outcome + 'static) {
        self.fake(ops::PROC_SPAWN, move |world, args, stdin| {
            let (stdin, files) = (lossy(stdin), world.files.clone());
            let outcome = run(Command { args, stdin, files });
            let proc = abi::Proc {
                handle: world.handle(),
                exit_code: outcome.exit_code,
                timed_out: outcome.timed_out,
                stdout: world.log(outcome.stdout),
                stderr: world.log(outcome.stderr),
                ..Default::default()
            };
            world.procs.insert(proc.handle.clone(), proc.clone());
            Ok((proc, vec![]))
        });
    }

    /// Runs the handler of a route, language or filter, and returns its reply.
    #[track_caller]
    pub fn call(&mut self, handler: &str, input: impl Serialize) -> Reply {
        let event = abi::Event {
            handler: handler.into(),
            request: Some(abi::Request::default()),
            ..Default::default()
        };
        let reply = self.run(event, input);
        reply.expect("the handler sent no whole reply")
    }

    /// Runs the task that any event starts, such as a subscription's. Its `type` and `task` are filled in.
    pub fn run(&mut self, mut event: abi::Event, input: impl Serialize) -> Option<Reply> {
        event.r#type = abi::EventType::Task;
        event.task = self.shared.borrow_mut().world.number();
        self.deliver(event, input);
        loop {
            let Some(frame) = self.shared.borrow_mut().results.pop_front() else {
                return self.shared.borrow_mut().world.reply.take();
            };
            self.instance.handle(&frame).expect("a result event");
        }
    }

    fn deliver(&mut self, head: impl Serialize, payload: impl Serialize) {
        let mut frame = wire::encode(&head).expect("an event");
        serde_json::to_writer(&mut frame, &payload).expect("the input must be JSON");
        self.instance.handle(&frame).expect("an event");
    }

    fn fake<Args: DeserializeOwned, Out: Serialize>(
        &mut self,
        op: Op<Args, Out>,
        mut answer: impl FnMut(&mut World, Args, &[u8]) -> Result<(Out, Vec<u8>)> + 'static,
    ) {
        let fake: Fake = Box::new(move |world, args, payload| {
            let (out, payload) = answer(world, serde_json::from_value(args)?, payload)?;
            Ok((serde_json::to_value(out)?, payload))
        });
        self.shared.borrow_mut().fakes.insert(op.name, fake);
    }

    fn fake_the_basics(&mut self) {
        const DONE: Result<(Empty, Vec<u8>)> = Ok((Empty {}, vec![]));
        self.on(ops::TASK_DETACH, |_, _| DONE);
        self.on(ops::HANDLE_CLOSE, |_, _| DONE);
        self.on(ops::TASK_LOG, |line, _| {
            println!("{}: {}", line.level, line.message);
            DONE
        });
        self.fake(ops::REPLY_SEND, |world, args, body| {
            let body = serde_json::from_str(&world.splice(lossy(body), &args.splices)?)?;
            let status = if args.status == 0 { 200 } else { args.status };
            world.reply = Some(Reply { status, body });
            DONE
        });
        self.fake(ops::WAIT, |world, args, _| Ok((world.wait(&args), vec![])));
        self.fake(ops::PROC_STATUS, |world, args, _| {
            let proc = world.procs.get(&args.handle).ok_or_else(bad_handle)?;
            Ok((proc.clone(), vec![]))
        });
        self.fake(ops::LOG_READ, |world, args, _| {
            let bytes = world.read(&args.log, args.from, args.to)?;
            let (from, to) = (args.from, args.from + bytes.len() as i64);
            Ok((abi::Range { from, to }, bytes))
        });
        self.fake(ops::FS_SCRATCH, |world, _, _| {
            let handle = world.handle();
            let path = format!("/scratch/{}", handle.0);
            Ok((abi::Scratch { handle, path }, vec![]))
        });
        self.fake(ops::FS_WRITE, |world, args, content| {
            world.files.insert(args.path, lossy(content));
            DONE
        });
    }
}

impl Shared {
    fn answer(&mut self, frame: &[u8]) -> Result<Vec<u8>> {
        let (call, payload) = wire::decode::<abi::Call<Value>>(frame)?;
        if call.op == ops::TASK_DONE.name {
            return Ok(wire::encode(&json!({"ok": {}}))?);
        }
        let Some(fake) = self.fakes.get_mut(call.op.as_str()) else {
            panic!("the fake host has no {}; script it with Host::on", call.op);
        };
        let (result, payload) = match fake(&mut self.world, call.args, payload) {
            Ok((ok, payload)) => (json!({"ok": ok}), payload),
            Err(e) => {
                let error =
                    json!({"code": e.code, "message": e.message, "errno_name": e.errno_name});
                (json!({"error": error}), vec![])
            }
        };
        let pending = self.world.number();
        let event = json!({"type": "result", "task": call.task, "pending": pending});
        let frame = [wire::encode(&event)?, wire::encode(&result)?, payload];
        self.results.push_back(frame.concat());
        Ok(wire::encode(&json!({"pending": pending}))?)
    }
}

impl World {
    fn number(&mut self) -> u64 {
        self.serial += 1;
        self.serial
    }

    fn handle(&mut self) -> Handle {
        Handle(format!("h{}", self.number()))
    }

    fn log(&mut self, text: String) -> abi::Log {
        let (handle, end) = (self.handle(), text.len() as i64);
        self.logs.insert(handle.clone(), text);
        abi::Log {
            handle,
            end,
            closed: true,
            ..Default::default()
        }
    }

    fn read(&self, log: &Handle, from: i64, to: i64) -> Result<Vec<u8>> {
        let bytes = self.logs.get(log).ok_or_else(bad_handle)?.bytes();
        Ok(bytes.take(to as usize).skip(from as usize).collect())
    }

    /// Fires for the first process that is waited for, as all have ended. Any other wait times out.
    fn wait(&self, args: &abi::WaitArgs) -> abi::Fired {
        let exit = |c: &abi::Condition| c.when == abi::When::Exit;
        let at = args.r#for.iter().position(exit);
        abi::Fired {
            index: at.map_or(abi::TIMED_OUT, |at| at as i64),
            proc: at.and_then(|at| self.procs.get(&args.r#for[at].handle).cloned()),
            ..Default::default()
        }
    }

    fn splice(&self, mut body: String, splices: &[abi::Splice]) -> Result<String> {
        for splice in splices {
            let mut text = String::new();
            for part in &splice.parts {
                text += &part.text;
                if part.log != Handle::default() {
                    text += &lossy(&self.read(&part.log, part.from, part.to)?);
                }
            }
            let value = match splice.r#as {
                abi::Encoding::Raw => text,
                abi::Encoding::Text | abi::Encoding::Unknown(_) if splice.max_chars == 0 => {
                    serde_json::to_string(&text)?
                }
                _ => panic!("the fake host splices only whole text and raw bytes"),
            };
            body = body.replacen(&format!("\"{}\"", splice.mark), &value, 1);
        }
        Ok(body)
    }
}

fn bad_handle() -> Error {
    Error::new(Code::BadHandle, "no such handle")
}

fn lossy(bytes: &[u8]) -> String {
    String::from_utf8_lossy(bytes).into()
}

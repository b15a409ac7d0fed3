//! The source of plugin.wasm: a relay that performs the calls that a task lists.
//!
//! A task's orders are its state, or else its input: `{"key": K, "calls": C}`.
//! C (or `code`, for a language) is a string that holds a JSON list of
//! `{"name": N, "op": O, "args": A, "payload": P}`. In A and P, `${N.a.0.b}` is
//! that part of an earlier result, or of `event` or `input`. A reference that is
//! a whole JSON string gives way to the value, whatever its type.
//!
//! The transcript is the task's reply. If the task cannot reply, or has, it goes
//! to the store under K, or else under the handler's name.

use std::cell::{Cell, RefCell};
use std::collections::BTreeMap;

#[link(wasm_import_module = "extism:host/env")]
extern "C" {
    fn input_length() -> u64;
    fn input_load_u8(at: u64) -> u32;
    fn input_load_u64(at: u64) -> u64;
    fn alloc(length: u64) -> u64;
    fn free(offset: u64);
    fn length(offset: u64) -> u64;
    fn load_u8(at: u64) -> u32;
    fn load_u64(at: u64) -> u64;
    fn store_u8(at: u64, byte: u32);
    fn store_u64(at: u64, word: u64);
}

#[link(wasm_import_module = "extism:host/user")]
extern "C" {
    fn sandhost_call(offset: u64) -> u64;
}

#[repr(C)]
struct Buffer(*const u8, usize);

#[link(wasm_import_module = "wasi_snapshot_preview1")]
extern "C" {
    fn fd_prestat_dir_name(fd: u32, name: *mut u8, length: usize) -> u32;
    fn path_open(
        dir: u32,
        lookup: u32,
        path: *const u8,
        length: usize,
        open: u32,
        rights: u64,
        inherited: u64,
        flags: u32,
        fd: *mut u32,
    ) -> u32;
    fn fd_read(fd: u32, buffers: *const Buffer, count: usize, read: *mut usize) -> u32;
    fn fd_write(fd: u32, buffers: *const Buffer, count: usize, written: *mut usize) -> u32;
}

thread_local! {
    static WIRE: Cell<Option<u32>> = Cell::default();
    static SETTINGS: RefCell<String> = RefCell::default();
    static TASKS: RefCell<BTreeMap<String, Task>> = RefCell::default();
}

fn open_wire() {
    const PREOPENED: u32 = 3;
    const READ_WRITE: u64 = 1 << 1 | 1 << 6;
    let (mut folder, mut fd) = ([0; 9], 0);
    unsafe {
        assert!(fd_prestat_dir_name(PREOPENED, folder.as_mut_ptr(), folder.len()) == 0 && &folder == b"/sandhost");
        assert!(path_open(PREOPENED, 0, "wire".as_ptr(), 4, 0, READ_WRITE, 0, 0, &mut fd) == 0);
    }
    WIRE.set(Some(fd));
}

fn read_wire(fd: u32) -> Vec<u8> {
    let (mut frame, mut piece) = (vec![], [0; 4096]);
    loop {
        let mut read = 0;
        assert!(unsafe { fd_read(fd, &Buffer(piece.as_mut_ptr(), piece.len()), 1, &mut read) } == 0);
        if read == 0 {
            return frame;
        }
        frame.extend(&piece[..read]);
    }
}

fn load(from: u64, size: u64, word: unsafe extern "C" fn(u64) -> u64, byte: unsafe extern "C" fn(u64) -> u32) -> Vec<u8> {
    let words = (0..size / 8).flat_map(|i| unsafe { word(from + i * 8) }.to_le_bytes());
    words.chain((size / 8 * 8..size).map(|i| unsafe { byte(from + i) } as u8)).collect()
}

fn exchange(frame: &str) -> String {
    let result = match WIRE.get() {
        Some(fd) => unsafe {
            let mut written = 0;
            assert!(fd_write(fd, &Buffer(frame.as_ptr(), frame.len()), 1, &mut written) == 0 && written == frame.len());
            let size = sandhost_call(0);
            let result = read_wire(fd);
            assert!(result.len() as u64 == size);
            result
        },
        None => unsafe {
            let call = alloc(frame.len() as u64);
            for (at, piece) in (call..).step_by(8).zip(frame.as_bytes().chunks(8)) {
                match piece.try_into() {
                    Ok(word) => store_u64(at, u64::from_le_bytes(word)),
                    Err(_) => (at..).zip(piece).for_each(|(at, &byte)| store_u8(at, byte.into())),
                }
            }
            let block = sandhost_call(call);
            let result = load(block, length(block), load_u64, load_u8);
            free(call);
            free(block);
            result
        },
    };
    String::from_utf8_lossy(&result).into()
}

fn split(frame: &str) -> (&str, &str) {
    frame.split_once('\n').unwrap_or((frame, ""))
}

/// Returns the elements of a JSON list, or the keys and values of an object in turn.
fn children(json: &str) -> Vec<&str> {
    let (mut found, mut depth, mut start, mut quoted, mut escaped) = (vec![], 0, 0, false, false);
    for (i, byte) in json.bytes().enumerate() {
        match byte {
            _ if escaped => escaped = false,
            b'\\' => escaped = true,
            b'"' => quoted = !quoted,
            _ if quoted => {}
            b'{' | b'[' => {
                depth += 1;
                if depth == 1 {
                    start = i + 1;
                }
            }
            b',' | b':' | b'}' | b']' => {
                if depth == 1 && !json[start..i].trim().is_empty() {
                    found.push(json[start..i].trim());
                    start = i + 1;
                }
                depth -= i32::from(byte == b'}' || byte == b']');
            }
            _ => {}
        }
    }
    found
}

fn at<'a>(json: &'a str, path: &str) -> Option<&'a str> {
    path.split('.').try_fold(json, |json, key| match key.parse::<usize>() {
        Ok(index) => children(json).get(index).copied(),
        Err(_) => children(json).chunks_exact(2).find(|member| unquote(member[0]) == key).map(|member| member[1]),
    })
}

fn inside(json: &str) -> &str {
    json.strip_prefix('"').and_then(|rest| rest.strip_suffix('"')).unwrap_or(json)
}

fn unquote(json: &str) -> String {
    let (mut units, mut chars) = (vec![], inside(json).chars());
    while let Some(c) = chars.next() {
        match (c == '\\').then(|| chars.next()).flatten() {
            Some('u') => units.push(u16::from_str_radix(&chars.by_ref().take(4).collect::<String>(), 16).unwrap_or(0xfffd)),
            Some('b') => units.push(8),
            Some('t') => units.push(9),
            Some('n') => units.push(10),
            Some('f') => units.push(12),
            Some('r') => units.push(13),
            other => units.extend_from_slice(other.unwrap_or(c).encode_utf16(&mut [0; 2])),
        }
    }
    String::from_utf16_lossy(&units)
}

fn quote(text: &str) -> String {
    let mut json = String::from('"');
    for c in text.chars() {
        match c {
            '"' | '\\' | '\0'..='\x1f' => json += &format!("\\u{:04x}", c as u32),
            _ => json.push(c),
        }
    }
    json + "\""
}

#[derive(Default)]
struct Task {
    id: String,
    key: String,
    /// The calls still to make, last first.
    calls: Vec<String>,
    /// The members of the object that references are looked up in.
    names: String,
    /// The transcript so far, which ends inside its list of results.
    transcript: String,
    stage: Stage,
    /// The call in progress, and its pending number.
    call: String,
    pending: String,
}

#[derive(Default, PartialEq)]
enum Stage {
    #[default]
    Relaying,
    Replying,
    Storing,
    Ending,
}

impl Task {
    fn new(event: &str, input: &str) -> Task {
        let orders = at(event, "state").unwrap_or(input);
        let calls = unquote(at(orders, "calls").or(at(orders, "code")).unwrap_or(""));
        let object = if input.starts_with('{') { input.trim().into() } else { quote(input) };
        let names = format!(r#""event":{event},"input":{object}"#);
        Task {
            id: at(event, "task").unwrap().into(),
            key: at(orders, "key").or(at(event, "handler")).unwrap().into(),
            calls: children(&calls).iter().rev().map(|call| call.to_string()).collect(),
            transcript: format!(
                r#"{{{names},"settings":{},"wire":{},"results":["#,
                SETTINGS.with_borrow(String::clone),
                WIRE.get().is_some()
            ),
            names,
            ..Task::default()
        }
    }

    fn fill(&self, mut rest: &str, whole_values: bool) -> String {
        let (names, mut out) = (format!("{{{}}}", self.names), String::new());
        while let Some((before, (path, after))) = rest.split_once("${").and_then(|(before, after)| Some((before, after.split_once('}')?))) {
            let value = at(&names, path).unwrap_or("null");
            match before.strip_suffix('"').zip(after.strip_prefix('"')).filter(|_| whole_values) {
                Some((before, after)) => (out, rest) = (out + before + value, after),
                None => (out, rest) = (out + before + inside(value), after),
            }
        }
        out + rest
    }

    fn next_frame(&mut self) -> String {
        if self.stage == Stage::Relaying && self.calls.is_empty() {
            self.transcript = format!("{}]}}", self.transcript.trim_end_matches(','));
            self.stage = Stage::Replying;
        }
        let (op, args, payload) = match self.stage {
            Stage::Relaying => {
                self.call = self.calls.pop().unwrap();
                let part = |name| at(&self.call, name).unwrap_or("");
                (inside(part("op")), self.fill(part("args"), true), unquote(&self.fill(part("payload"), false)))
            }
            Stage::Replying => ("reply.send", "{}".into(), self.transcript.clone()),
            Stage::Storing => ("store.put", format!(r#"{{"key":{}}}"#, self.key), self.transcript.clone()),
            Stage::Ending => ("task.done", "{}".into(), String::new()),
        };
        format!("{{\"op\":\"{op}\",\"task\":{},\"args\":{args}}}\n{payload}", self.id)
    }

    fn take(&mut self, result: &str) {
        let (head, payload) = split(result);
        match self.stage {
            Stage::Relaying => {
                self.transcript += &format!(r#"{{"head":{head},"payload":{}}},"#, quote(payload));
                if let Some((name, ok)) = at(&self.call, "name").zip(at(head, "ok")) {
                    self.names += &format!(",{name}:{ok}");
                }
            }
            Stage::Replying if at(head, "error").is_some() => self.stage = Stage::Storing,
            _ => self.stage = Stage::Ending,
        }
    }

    /// Makes calls until one is pending, or the task has ended.
    fn run(mut self) {
        loop {
            let result = exchange(&self.next_frame());
            if self.stage == Stage::Ending {
                return assert!(at(split(&result).0, "ok").is_some());
            }
            if let Some(number) = at(split(&result).0, "pending") {
                self.pending = number.into();
                return TASKS.with_borrow_mut(|tasks| drop(tasks.insert(self.id.clone(), self)));
            }
            self.take(&result);
        }
    }
}

#[no_mangle]
pub extern "C" fn sandhost_event() -> i32 {
    let frame = match WIRE.get() {
        Some(fd) => read_wire(fd),
        None => load(0, unsafe { input_length() }, input_load_u64, input_load_u8),
    };
    let frame = String::from_utf8_lossy(&frame);
    let (event, payload) = split(&frame);
    match at(event, "type").map(inside) {
        Some("init") => {
            SETTINGS.set(payload.into());
            if at(payload, "wire") == Some("true") {
                open_wire();
            }
        }
        Some("task") => Task::new(event, payload).run(),
        Some("result") => {
            if let Some(mut task) = TASKS.with_borrow_mut(|tasks| tasks.remove(at(event, "task")?)) {
                assert!(at(event, "pending") == Some(&task.pending));
                task.take(payload);
                task.run();
            }
        }
        _ => {}
    }
    0
}

// Generated from abi/*.go by "go test ./abi -update". DO NOT EDIT.

//! The ABI's constants and types. Durations are milliseconds, and times are
//! milliseconds since the Unix epoch.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};
use serde_json::Value;

use crate::wire::{is_default, null_as_default};
pub use crate::wire::{Empty, Handle};

/// The `Fired`.`index` of a wait whose time passed.
pub const TIMED_OUT: i64 = -1;

/// The size of the largest `Frame` that arrives in the payload.
pub const INLINE_FRAME: i64 = 16384;

/// The size of the largest saved value of a session.
pub const MAX_SAVED: i64 = 262144;

/// The newest ABI version that this package describes.
pub const VERSION: i64 = 1;

/// The function that a plugin exports. Its Extism input is an `Event` frame.
pub const EVENT_EXPORT: &str = "sandhost_event";

/// CallModule and CallImport name the function that a plugin imports. It takes the Extism
/// offset of a `Call` frame and returns that of a `Result` frame.
pub const CALL_MODULE: &str = "extism:host/user";

pub const CALL_IMPORT: &str = "sandhost_call";

/// A WASI file that carries frames far faster than Extism memory does. A guest opts in by
/// opening it while it handles `init`. It then reads each later event from the file. To make a
/// call it writes the frame to the file, passes offset 0 to the import, and reads as many bytes
/// as the import returns.
pub const WIRE_PATH: &str = "/sandhost/wire";

/// An offset with which a guest that has opened `/sandhost/wire` may call the import instead of
/// returning from the export. The call returns when the next event is in the file, and gives
/// its length. That spares each event the cost of an Extism call.
pub const NEXT_EVENT: i64 = 1;

/// The size of the largest frame in either direction.
pub const MAX_FRAME: i64 = 33554432;

/// The owner that lasts as long as the task's sandbox.
pub const SANDBOX: &str = "sandbox";

pub const CHANNEL_STDIN: i64 = 0;

pub const CHANNEL_STDOUT: i64 = 1;

pub const CHANNEL_STDERR: i64 = 2;

/// Asks for, and reports, the end of stdin. The host's data, if any, says why input was
/// refused.
pub const CHANNEL_EOF: i64 = 3;

/// The host's last message, whose data says what the client did wrong.
pub const CHANNEL_FAULT: i64 = 4;

/// The length of a message without data.
pub const HEAD_SIZE: i64 = 9;

/// How much the host holds for a process that is not reading. Beyond it the client's other
/// messages wait too.
pub const STDIN_WINDOW: i64 = 1048576;

/// Bounds a message in `prefixed`.
pub const MAX_PREFIXED: i64 = 4194304;

pub const FAMILY_BASH: &str = "bash";

pub const FAMILY_PYTHON: &str = "python";

pub const FAMILY_NODE: &str = "node";

/// Jupyter kernels
pub const FAMILY_KERNEL: &str = "kernel";

/// the [runtimes] entries of sandbox.toml
pub const FAMILY_CUSTOM: &str = "custom";

/// Says what an `Event` is for.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum EventType {
    /// The first event of each instance. Its payload is the plugin's settings as a JSON object. No
    /// operation is allowed during it.
    #[serde(rename = "init")]
    Init,
    /// Starts a task, which lasts until the guest calls `task.done`. Its payload is the task's
    /// input.
    #[serde(rename = "task")]
    Task,
    /// Completes a pending operation. Its payload is a `Result` frame.
    #[serde(rename = "result")]
    Result,
    /// A value that this kit does not know, or none.
    #[serde(untagged)]
    Unknown(String),
}

impl Default for EventType {
    fn default() -> Self {
        Self::Unknown(String::new())
    }
}

/// The head of a frame that the host sends to an instance. Events arrive one at a time, and
/// never during a call.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Event {
    pub r#type: EventType,
    /// The task that starts, or that the result belongs to.
    #[serde(skip_serializing_if = "is_default")]
    pub task: u64,
    /// The number of the operation that a result completes.
    #[serde(skip_serializing_if = "is_default")]
    pub pending: u64,
    /// Names the code that is to run the task.
    #[serde(skip_serializing_if = "is_default")]
    pub handler: String,
    /// For whom the task works. It passes on to the task's calls, subscriptions and WebSocket
    /// messages.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub principal: Option<Principal>,
    /// Set where the task must reply: to a client, or to a plugin.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub request: Option<Request>,
    /// What the subscription or WebSocket was given to remember.
    #[serde(skip_serializing_if = "is_default")]
    pub state: Value,
    /// Says why a subscription's task starts.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub fired: Option<Fired>,
    /// The WebSocket on which the payload arrived.
    #[serde(skip_serializing_if = "is_default")]
    pub stream: Handle,
    /// How long the task's sandbox has been frozen in all, as for a fork. The host's timeouts leave
    /// that time out, and so should a plugin's deadlines.
    #[serde(skip_serializing_if = "is_default")]
    pub frozen: i64,
}

/// Describes the caller of a task. The task's input is one JSON object that holds the body and
/// the path and query parameters. The host has checked it against the route's schema, dropped
/// nulls and filled in defaults.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Request {
    /// Holds those that the route's manifest entry asks for, in lower case.
    #[serde(skip_serializing_if = "is_default", deserialize_with = "null_as_default")]
    pub headers: BTreeMap<String, String>,
    /// The address under which the client reached this sandbox.
    #[serde(skip_serializing_if = "is_default")]
    pub base_url: String,
    /// The calling plugin, where it is not a client.
    #[serde(skip_serializing_if = "is_default")]
    pub caller: String,
    /// Says that the caller asks for server-sent events: a client by its Accept header, or a plugin
    /// with `CallArgs`.`stream`.
    #[serde(skip_serializing_if = "is_default")]
    pub stream: bool,
    /// The name in a Basic Authorization header that has no password. It proves nothing.
    #[serde(skip_serializing_if = "is_default")]
    pub user: String,
    /// Holds each `Verdict`.`note` that filters have given the request.
    #[serde(skip_serializing_if = "is_default", deserialize_with = "null_as_default")]
    pub notes: Vec<String>,
}

/// A class of callers.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Role {
    /// the server's own credential, or the server itself
    #[serde(rename = "operator")]
    Operator,
    /// a team's key or JWT
    #[serde(rename = "team")]
    Team,
    /// a sandbox's token, or a process inside it
    #[serde(rename = "sandbox")]
    Sandbox,
    /// A value that this kit does not know, or none.
    #[serde(untagged)]
    Unknown(String),
}

impl Default for Role {
    fn default() -> Self {
        Self::Unknown(String::new())
    }
}

/// A caller whom the host has authenticated.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Principal {
    pub role: Role,
    /// As in the audit log, such as "token" or "jwt:alice".
    #[serde(skip_serializing_if = "is_default")]
    pub subject: String,
    /// The caller's, or that of its sandbox.
    #[serde(skip_serializing_if = "is_default")]
    pub team: String,
    /// The id of the one to which the caller is confined.
    #[serde(skip_serializing_if = "is_default")]
    pub sandbox: String,
}

/// The head of a frame that asks the host for an operation.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default, bound(deserialize = "Args: Deserialize<'de> + Default"))]
pub struct Call<Args> {
    pub op: String,
    pub task: u64,
    pub args: Args,
}

/// The head of the frame that answers a `Call`. Exactly one field is set. Any operation but `task.done`
/// may be pending: its result then follows in a `result` event that carries the same number.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default, bound(deserialize = "Out: Deserialize<'de> + Default"))]
pub struct Result<Out> {
    #[serde(skip_serializing_if = "Option::is_none")]
    pub ok: Option<Out>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub error: Option<Error>,
    #[serde(skip_serializing_if = "is_default")]
    pub pending: u64,
}

/// Classifies a failed operation.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Code {
    /// a malformed frame, or arguments that make no sense
    #[serde(rename = "invalid")]
    Invalid,
    /// this host or sandbox has no such operation
    #[serde(rename = "unsupported")]
    Unsupported,
    /// the plugin lacks the grant
    #[serde(rename = "denied")]
    Denied,
    /// not an open handle of this plugin, sandbox and kind
    #[serde(rename = "bad_handle")]
    BadHandle,
    /// no such session, key, file, plugin or language
    #[serde(rename = "not_found")]
    NotFound,
    /// the thing is not in the state that the operation needs
    #[serde(rename = "conflict")]
    Conflict,
    /// the other end has gone
    #[serde(rename = "closed")]
    Closed,
    /// a stated limit was reached
    #[serde(rename = "limit")]
    Limit,
    /// the time allowed has passed
    #[serde(rename = "timeout")]
    Timeout,
    /// the task's client has gone
    #[serde(rename = "cancelled")]
    Cancelled,
    /// a runtime is not installed, or a plugin is down
    #[serde(rename = "unavailable")]
    Unavailable,
    /// the operating system refused
    #[serde(rename = "io")]
    Io,
    /// A value that this kit does not know, or none.
    #[serde(untagged)]
    Unknown(String),
}

impl Default for Code {
    fn default() -> Self {
        Self::Unknown(String::new())
    }
}

/// The failure of an operation.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Error {
    pub code: Code,
    pub message: String,
    /// `errno` and `errno_name`, such as "ENOENT", are the system's reason, if it gave one.
    #[serde(skip_serializing_if = "is_default")]
    pub errno: i64,
    #[serde(skip_serializing_if = "is_default")]
    pub errno_name: String,
}

/// Names one handle.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct HandleArgs {
    pub handle: Handle,
}

/// Names a handle and its new owner.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct MoveArgs {
    pub handle: Handle,
    #[serde(skip_serializing_if = "is_default")]
    pub owner: Handle,
}

/// A line for the server's log.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct LogLine {
    /// "debug", "info", "warn" or "error".
    #[serde(skip_serializing_if = "is_default")]
    pub level: String,
    pub message: String,
}

/// The kind of a `Condition`.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum When {
    /// the process has ended and its output is in its logs
    #[serde(rename = "exit")]
    Exit,
    /// the process is its terminal's foreground job, or has ended
    #[serde(rename = "idle")]
    Idle,
    /// the log reaches past `offset`, in whole units of `as`
    #[serde(rename = "output")]
    Output,
    /// the log has `text` at or after `offset`
    #[serde(rename = "match")]
    Match,
    /// the log has not grown for `millis` since the wait began
    #[serde(rename = "quiet")]
    Quiet,
    /// the socket has a message with `text` in a frame that is inline, or all that one sock.recv
    /// takes, or has lost its peer; without `text`, any message
    #[serde(rename = "message")]
    Message,
    /// the session's version is no longer `version`
    #[serde(rename = "changed")]
    Changed,
    /// nothing more will be written to the log
    #[serde(rename = "ended")]
    Ended,
    /// nothing but the handle's closing
    #[serde(rename = "closed")]
    Closed,
    /// Holds once the watch has a change whose number is above `offset`.
    #[serde(rename = "files")]
    Files,
    /// A value that this kit does not know, or none.
    #[serde(untagged)]
    Unknown(String),
}

impl Default for When {
    fn default() -> Self {
        Self::Unknown(String::new())
    }
}

/// Something to wait for.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Condition {
    pub when: When,
    pub handle: Handle,
    #[serde(skip_serializing_if = "is_default")]
    pub offset: i64,
    #[serde(skip_serializing_if = "is_default")]
    pub r#as: Encoding,
    #[serde(skip_serializing_if = "is_default")]
    pub text: String,
    #[serde(skip_serializing_if = "is_default")]
    pub millis: i64,
    #[serde(skip_serializing_if = "is_default")]
    pub version: i64,
}

/// Lists up to 16 conditions. With none, the wait is a timer.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct WaitArgs {
    #[serde(skip_serializing_if = "is_default", deserialize_with = "null_as_default")]
    pub r#for: Vec<Condition>,
    /// Ends the wait; 0 means never.
    #[serde(skip_serializing_if = "is_default")]
    pub timeout: i64,
}

/// Says how a wait ended.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Fired {
    /// That of the first condition that holds, or `-1`.
    pub index: i64,
    /// Says that the condition holds because its handle was closed.
    #[serde(skip_serializing_if = "is_default")]
    pub closed: bool,
    /// Where a match starts.
    #[serde(skip_serializing_if = "is_default")]
    pub offset: i64,
    /// The status of a process that has exited.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub proc: Option<Proc>,
    /// The one that a rescue has been given; see `LockArgs`.
    #[serde(skip_serializing_if = "is_default")]
    pub lock: Handle,
}

/// Describes work that starts later.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct SubscribeArgs {
    #[serde(skip_serializing_if = "is_default", deserialize_with = "null_as_default")]
    pub r#for: Vec<Condition>,
    #[serde(skip_serializing_if = "is_default")]
    pub timeout: i64,
    pub handler: String,
    /// Handed to the handler; at most 64 KiB.
    #[serde(skip_serializing_if = "is_default")]
    pub state: Value,
    /// Cancels the subscription by closing; the default is `sandbox`.
    #[serde(skip_serializing_if = "is_default")]
    pub owner: Handle,
    /// Moves handles from this task to the subscription, and on to the task that it starts. That is
    /// how a lock outlives a request.
    #[serde(skip_serializing_if = "is_default", deserialize_with = "null_as_default")]
    pub carry: Vec<Handle>,
    /// Says that the subscription waits for work that the host cannot see, such as that of a `SpawnArgs`.`resident`
    /// process. Until it is cancelled or its task ends, the sandbox is not idle, and a session that
    /// owns it is not evicted.
    #[serde(skip_serializing_if = "is_default")]
    pub work: bool,
}

/// Says how log bytes are turned into a value.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Encoding {
    /// UTF-8 text. A range is moved back to whole characters, and bytes that are not UTF-8 become
    /// U+FFFD.
    #[serde(rename = "text")]
    Text,
    /// Text without terminal escape codes, with "\n" line ends, and with carriage returns and
    /// backspaces applied.
    #[serde(rename = "plain")]
    Plain,
    /// The exact bytes in standard base64.
    #[serde(rename = "base64")]
    Base64,
    /// The exact bytes, without quotes: JSON that is already JSON, or a binary body.
    #[serde(rename = "raw")]
    Raw,
    /// A value that this kit does not know, or none.
    #[serde(untagged)]
    Unknown(String),
}

impl Default for Encoding {
    fn default() -> Self {
        Self::Unknown(String::new())
    }
}

/// Has the host put log bytes into a payload, so that they never pass through the guest. The
/// host replaces `mark`, with the double quotes around it, by a JSON string of the parts.
/// Choose marks that no other text can contain, and list splices in the order of their marks.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Splice {
    pub mark: String,
    #[serde(deserialize_with = "null_as_default")]
    pub parts: Vec<Part>,
    /// Defaults to `text`.
    #[serde(skip_serializing_if = "is_default")]
    pub r#as: Encoding,
    /// Cuts the middle out of longer text, and says so in its place.
    #[serde(skip_serializing_if = "is_default")]
    pub max_chars: i64,
}

/// Literal text, or the bytes of a log in [`from`, `to`). In text, a note stands in for bytes
/// that the log has dropped.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Part {
    #[serde(skip_serializing_if = "is_default")]
    pub text: String,
    #[serde(skip_serializing_if = "is_default")]
    pub log: Handle,
    #[serde(skip_serializing_if = "is_default")]
    pub from: i64,
    #[serde(skip_serializing_if = "is_default")]
    pub to: i64,
    /// Takes the range as a JSON object and picks one member: a string's content, or with `raw` its
    /// JSON. A missing member is empty, or null.
    #[serde(skip_serializing_if = "is_default")]
    pub field: String,
}

/// Heads a whole reply.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct ReplyArgs {
    /// Defaults to 200.
    #[serde(skip_serializing_if = "is_default")]
    pub status: i64,
    /// Defaults to a JSON content type.
    #[serde(skip_serializing_if = "is_default", deserialize_with = "null_as_default")]
    pub headers: BTreeMap<String, String>,
    #[serde(skip_serializing_if = "is_default", deserialize_with = "null_as_default")]
    pub splices: Vec<Splice>,
}

/// Heads a streamed reply.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct StreamArgs {
    #[serde(skip_serializing_if = "is_default")]
    pub status: i64,
    #[serde(skip_serializing_if = "is_default", deserialize_with = "null_as_default")]
    pub headers: BTreeMap<String, String>,
    /// Ends the stream by closing; the default is `sandbox`. A session is in use while it owns a
    /// stream.
    #[serde(skip_serializing_if = "is_default")]
    pub owner: Handle,
    /// Goes around each send, each piece of a pipe and each keep-alive.
    #[serde(skip_serializing_if = "is_default")]
    pub framing: Framing,
    /// Lets a send complete before the client has taken it, until limits.output_disk is waiting.
    /// The client still gets that after the stream closes.
    #[serde(skip_serializing_if = "is_default")]
    pub buffered: bool,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub keep_alive: Option<KeepAlive>,
    /// Breaks the client's connection, instead of ending the reply, if the stream closes once its
    /// sandbox has begun to stop.
    #[serde(skip_serializing_if = "is_default")]
    pub break_on_stop: bool,
}

/// Has the host send up to 4 KiB of `text` whenever a stream has been silent for the time `after`,
/// which is at least 100.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct KeepAlive {
    pub after: i64,
    pub text: String,
}

/// Says who handles a WebSocket's messages.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct WebSocketArgs {
    pub handler: String,
    #[serde(skip_serializing_if = "is_default")]
    pub state: Value,
    /// As in `StreamArgs`.
    #[serde(skip_serializing_if = "is_default")]
    pub owner: Handle,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub attach: Option<Attach>,
    /// For a WebSocket that is not attached.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub holds: Option<HoldNotices>,
}

/// Tells a WebSocket's client that a filter holds one of its messages for approval. The host
/// sends `prefix`, a JSON string and `suffix`: the filter's reason when the wait begins, and an
/// empty string when it ends.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct HoldNotices {
    #[serde(skip_serializing_if = "is_default")]
    pub prefix: String,
    #[serde(skip_serializing_if = "is_default")]
    pub suffix: String,
    /// Text that ends the wait if a later message contains it. What was held then fails with `cancelled`,
    /// and the messages between the two are dropped.
    #[serde(skip_serializing_if = "is_default")]
    pub withdraw: String,
}

/// Heads a write to a stream.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct SendArgs {
    pub stream: Handle,
    #[serde(skip_serializing_if = "is_default", deserialize_with = "null_as_default")]
    pub splices: Vec<Splice>,
    /// Makes it a binary WebSocket message.
    #[serde(skip_serializing_if = "is_default")]
    pub binary: bool,
    /// The first byte of a message in `prefixed`.
    #[serde(skip_serializing_if = "is_default")]
    pub flags: i64,
    /// First ends the stream's pipes, once they have sent what their logs hold now.
    #[serde(skip_serializing_if = "is_default")]
    pub drain: bool,
}

/// Copies a log to a stream, each piece between `prefix` and `suffix`.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct PipeArgs {
    pub stream: Handle,
    pub log: Handle,
    #[serde(skip_serializing_if = "is_default")]
    pub from: i64,
    #[serde(skip_serializing_if = "is_default")]
    pub r#as: Encoding,
    #[serde(skip_serializing_if = "is_default")]
    pub prefix: String,
    #[serde(skip_serializing_if = "is_default")]
    pub suffix: String,
    /// A process. When it has ended and the log is copied, the host closes the stream.
    #[serde(skip_serializing_if = "is_default")]
    pub until: Handle,
    /// Stalls the log's process, for as long as the pipe lasts, instead of dropping what the client
    /// has yet to take. A log that is lossless itself is trimmed as it is sent.
    #[serde(skip_serializing_if = "is_default")]
    pub lossless: bool,
    /// Takes the place of `from`, and needs `text`.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub screen: Option<Repaints>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub pace: Option<Pace>,
}

/// Has a pipe keep a client's terminal emulator like the terminal of `proc`, whose stdout is
/// the pipe's log. The pipe sends `prefix`, a `Repaint` and `suffix` at its start, after each
/// resize, and in place of the output whenever it is more than 1 MiB behind.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Repaints {
    pub proc: Handle,
    #[serde(skip_serializing_if = "is_default")]
    pub prefix: String,
    #[serde(skip_serializing_if = "is_default")]
    pub suffix: String,
}

/// The whole state of a terminal. `text` resets an emulator of this size, and draws the
/// scrollback, both screens, the cursor and the modes. It has no query to answer.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Repaint {
    pub cols: i64,
    pub rows: i64,
    pub text: String,
}

/// Keeps a pipe from getting far ahead of a WebSocket's client, which a browser cannot do by
/// itself. The pipe sends the message `ask` after every 64 KiB or so, and waits while 256 KiB
/// are unanswered. The client sends the message `answer` for each `ask`, and that starts no
/// task. A stream can have one such pipe.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Pace {
    pub ask: String,
    pub answer: String,
}

/// Takes each message that is `prefix`, a JSON string and `suffix`, and writes the string's
/// content.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct FeedArgs {
    pub stream: Handle,
    pub proc: Handle,
    #[serde(skip_serializing_if = "is_default")]
    pub prefix: String,
    #[serde(skip_serializing_if = "is_default")]
    pub suffix: String,
    /// Leaves a string with any of these characters to the handler.
    #[serde(skip_serializing_if = "is_default")]
    pub except: String,
    /// Ends the feed at the first message for which one of them holds.
    #[serde(skip_serializing_if = "is_default", deserialize_with = "null_as_default")]
    pub until: Vec<Condition>,
}

/// Says which logs a process writes to.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize, Default)]
pub enum Output {
    /// two logs of its own
    #[default]
    #[serde(rename = "")]
    Own,
    /// its session's
    #[serde(rename = "session")]
    Session,
    /// its own, and a copy in its session's
    #[serde(rename = "both")]
    Both,
    /// A value that this kit does not know, or none.
    #[serde(untagged)]
    Unknown(String),
}

/// That of a terminal, in characters; at most 1,000 each way.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Size {
    pub cols: i64,
    pub rows: i64,
}

/// Describes a process to start.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct SpawnArgs {
    /// `family` and `runtime` choose the program, as in `RuntimeArgs`.
    #[serde(skip_serializing_if = "is_default")]
    pub family: String,
    #[serde(skip_serializing_if = "is_default")]
    pub runtime: String,
    /// Runs the runtime's compile step instead of its command.
    #[serde(skip_serializing_if = "is_default")]
    pub compile: bool,
    /// Fills the "{name}" placeholders of the runtime's command.
    #[serde(skip_serializing_if = "is_default", deserialize_with = "null_as_default")]
    pub vars: BTreeMap<String, String>,
    /// Follows the runtime's command.
    #[serde(skip_serializing_if = "is_default", deserialize_with = "null_as_default")]
    pub args: Vec<String>,
    /// Relative to the workspace, which is the default.
    #[serde(skip_serializing_if = "is_default")]
    pub dir: String,
    /// Adds to the sandbox's environment.
    #[serde(skip_serializing_if = "is_default", deserialize_with = "null_as_default")]
    pub env: BTreeMap<String, String>,
    /// As in `UserArgs`, and defaults to the task's. HOME, USER and LOGNAME follow it.
    #[serde(skip_serializing_if = "is_default")]
    pub user: String,
    /// Keeps stdin open after the payload, for `proc.write`.
    #[serde(skip_serializing_if = "is_default")]
    pub open_stdin: bool,
    /// Runs the process on a PTY. All its output is then stdout.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub terminal: Option<Size>,
    #[serde(skip_serializing_if = "is_default")]
    pub output: Output,
    /// Makes a full stdout log of its own stall the process instead of dropping bytes, until `log.trim`
    /// makes room.
    #[serde(skip_serializing_if = "is_default")]
    pub lossless: bool,
    /// `lossless` for both logs of its own, which then hold this many bytes each, in memory; at
    /// most 4 MiB. The client of an `Attach` trims them.
    #[serde(skip_serializing_if = "is_default")]
    pub window: i64,
    /// Marks an interpreter that waits for work; see `NewSession`.`limit`.
    #[serde(skip_serializing_if = "is_default")]
    pub resident: bool,
    /// A path in a scratch folder. While a file exists there, a resident process counts as working,
    /// as it does while it has a child: its sandbox does not stop for idleness, and its session is
    /// not evicted. The process itself creates and removes the file, as its threads or timers come
    /// and go.
    #[serde(skip_serializing_if = "is_default")]
    pub busy_file: String,
    /// Stops the process's tree, as `SignalArgs`.`stop` does; 0 means never.
    #[serde(skip_serializing_if = "is_default")]
    pub timeout: i64,
    /// Says what runs, for lists. The host keeps its first 32 KiB. A process that has one and is
    /// not resident is on the sandbox's timeline, with its output.
    #[serde(skip_serializing_if = "is_default")]
    pub label: String,
    /// As `NewActivity`.`kind`, for such a process.
    #[serde(skip_serializing_if = "is_default")]
    pub kind: String,
    #[serde(skip_serializing_if = "is_default")]
    pub owner: Handle,
}

/// Describes a process.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Proc {
    pub handle: Handle,
    #[serde(skip_serializing_if = "is_default")]
    pub running: bool,
    /// Its id as the sandbox's processes see it, or 0 in a sandbox that has no real processes.
    #[serde(skip_serializing_if = "is_default")]
    pub pid: i64,
    /// As a shell reports it: 128 plus the number of a fatal signal.
    #[serde(skip_serializing_if = "is_default")]
    pub exit_code: i64,
    #[serde(skip_serializing_if = "is_default")]
    pub signal: String,
    /// Says that its timeout stopped it, and `killed` that a `proc.signal` or `handle.close` did.
    #[serde(skip_serializing_if = "is_default")]
    pub timed_out: bool,
    #[serde(skip_serializing_if = "is_default")]
    pub killed: bool,
    /// Says, in a sentence, which limit of the sandbox ended it or a child. The sentence is in its
    /// stderr too.
    #[serde(skip_serializing_if = "is_default")]
    pub limit: String,
    /// Set if it ran when its sandbox began to stop, whatever its exit code. It is a clause for
    /// people, such as "the server is shutting down".
    #[serde(skip_serializing_if = "is_default")]
    pub stop_cause: String,
    pub stdout: Log,
    pub stderr: Log,
    /// `label` and `busy` are set by `proc.status` and `proc.list` alone. `busy` says that a job
    /// other than the process is in its terminal's foreground.
    #[serde(skip_serializing_if = "is_default")]
    pub label: String,
    #[serde(skip_serializing_if = "is_default")]
    pub busy: bool,
}

/// A list of processes.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Procs {
    #[serde(deserialize_with = "null_as_default")]
    pub procs: Vec<Proc>,
}

/// Heads a write to stdin.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct WriteArgs {
    pub proc: Handle,
    /// Where in stdin the payload starts. Bytes that were written already are skipped, and a gap
    /// fails with `conflict`.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub offset: Option<i64>,
    /// Writes, instead of the payload, the field that the route's "base64" key names, which the
    /// host has decoded. It works once.
    #[serde(skip_serializing_if = "is_default")]
    pub body: bool,
    /// Ends stdin after the payload.
    #[serde(skip_serializing_if = "is_default")]
    pub close: bool,
    /// How long the process may take nothing; the default is 30 seconds.
    #[serde(skip_serializing_if = "is_default")]
    pub timeout: i64,
    /// For a process on a terminal.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub echo: Option<Echo>,
}

/// Keeps a line that a plugin types out of a terminal's output. Wherever the terminal or a line
/// editor echoes `line`, however it wraps it, the log gets `show` instead. That lasts until the
/// process prints `until`, or for 10 seconds. `line` and `until` have 1 to 4,096 bytes, and `show`
/// up to 64 KiB.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Echo {
    pub line: String,
    #[serde(skip_serializing_if = "is_default")]
    pub show: String,
    pub until: String,
}

/// Counts all the bytes that a process's stdin has taken.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Written {
    pub offset: i64,
}

/// Gives a terminal's new size.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct ResizeArgs {
    pub proc: Handle,
    pub size: Size,
}

/// Says who receives a signal.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize, Default)]
pub enum Target {
    /// the process and all that descend from it
    #[default]
    #[serde(rename = "")]
    Tree,
    /// the process alone
    #[serde(rename = "process")]
    Process,
    /// its terminal's foreground job, or else its process group
    #[serde(rename = "foreground")]
    Foreground,
    /// A value that this kit does not know, or none.
    #[serde(untagged)]
    Unknown(String),
}

/// Describes a signal.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct SignalArgs {
    pub proc: Handle,
    /// A name such as "SIGTERM".
    pub signal: String,
    #[serde(skip_serializing_if = "is_default")]
    pub target: Target,
    /// Narrows the tree to the jobs that the process started after a mark.
    #[serde(skip_serializing_if = "is_default")]
    pub since: String,
    /// Follows up with SIGKILL after the server's kill grace, and completes when the tree, or those
    /// jobs, are gone.
    #[serde(skip_serializing_if = "is_default")]
    pub stop: bool,
}

/// A moment in the life of a process tree.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Mark {
    pub mark: String,
}

/// The framing of a socket.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize, Default)]
pub enum Protocol {
    /// bytes, in whatever pieces they arrive
    #[default]
    #[serde(rename = "")]
    Raw,
    /// one received message a line, without its newline
    #[serde(rename = "lines")]
    Lines,
    /// a ZeroMQ DEALER
    #[serde(rename = "zmq-dealer")]
    ZMQDealer,
    /// a ZeroMQ SUB, subscribed to everything
    #[serde(rename = "zmq-sub")]
    ZMQSub,
    /// A value that this kit does not know, or none.
    #[serde(untagged)]
    Unknown(String),
}

/// Names a socket.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct DialArgs {
    pub proc: Handle,
    #[serde(skip_serializing_if = "is_default")]
    pub path: String,
    /// `port`, in place of `path`, is a TCP port on the sandbox's 127.0.0.1. If another process
    /// listens there, the operation fails with `denied`.
    #[serde(skip_serializing_if = "is_default")]
    pub port: i64,
    #[serde(skip_serializing_if = "is_default")]
    pub protocol: Protocol,
    /// Defaults to 30 seconds.
    #[serde(skip_serializing_if = "is_default")]
    pub timeout: i64,
}

/// Heads a message.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct SockSendArgs {
    pub sock: Handle,
    /// Holds the lengths into which the payload is cut, for ZeroMQ.
    #[serde(skip_serializing_if = "is_default", deserialize_with = "null_as_default")]
    pub frames: Vec<i64>,
}

/// One part of a received message. Its bytes are the next `size` of the payload, or, where `log`
/// is set, the whole of that log, which the task owns.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Frame {
    pub size: i64,
    #[serde(skip_serializing_if = "is_default")]
    pub log: Handle,
    /// Says that its bytes were discarded, as the message passed 32 MiB.
    #[serde(skip_serializing_if = "is_default")]
    pub dropped: bool,
}

/// A list of received messages, each a list of frames.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Messages {
    #[serde(deserialize_with = "null_as_default")]
    pub messages: Vec<Vec<Frame>>,
}

/// Describes a log, which holds the bytes in [`start`, `end`).
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Log {
    pub handle: Handle,
    #[serde(skip_serializing_if = "is_default")]
    pub start: i64,
    #[serde(skip_serializing_if = "is_default")]
    pub end: i64,
    /// Counts the last bytes that are not yet a whole character.
    #[serde(skip_serializing_if = "is_default")]
    pub partial: i64,
    /// Counts the last bytes whose `plain` form is not yet known: part of a character or an escape
    /// code, or a carriage return.
    #[serde(skip_serializing_if = "is_default")]
    pub unsettled: i64,
    /// Says that nothing more will be written.
    #[serde(skip_serializing_if = "is_default")]
    pub closed: bool,
    /// The furthest offset up to which a `stream.pipe` has sent it.
    #[serde(skip_serializing_if = "is_default")]
    pub piped: i64,
}

/// Names the bytes of a log in [`from`, `to`).
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct ReadArgs {
    pub log: Handle,
    #[serde(skip_serializing_if = "is_default")]
    pub from: i64,
    pub to: i64,
    /// Returns the text that `plain` describes instead of the bytes.
    #[serde(skip_serializing_if = "is_default")]
    pub plain: bool,
}

/// Says which bytes were read. `from` is later than was asked for where the log has dropped
/// bytes.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Range {
    pub from: i64,
    pub to: i64,
}

/// Looks for any of up to 16 texts, each at most 1 KiB.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct FindArgs {
    pub log: Handle,
    #[serde(skip_serializing_if = "is_default")]
    pub from: i64,
    /// Defaults to the log's end.
    #[serde(skip_serializing_if = "is_default")]
    pub to: i64,
    #[serde(deserialize_with = "null_as_default")]
    pub any: Vec<String>,
    /// Finds the last match instead of the first.
    #[serde(skip_serializing_if = "is_default")]
    pub last: bool,
}

/// A match.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Found {
    /// Says which text matched, or is -1 if none did.
    pub index: i64,
    #[serde(skip_serializing_if = "is_default")]
    pub offset: i64,
}

/// Names the first byte to keep.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct TrimArgs {
    pub log: Handle,
    pub to: i64,
}

/// The text on a terminal, without trailing blanks.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Screen {
    pub text: String,
}

/// Describes a session.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Session {
    pub handle: Handle,
    pub name: String,
    /// The plugin's record; at most 64 KiB.
    #[serde(skip_serializing_if = "is_default")]
    pub data: Value,
    pub version: i64,
    /// Says that this very operation made the session.
    #[serde(skip_serializing_if = "is_default")]
    pub created: bool,
    pub created_at: i64,
    pub used_at: i64,
    #[serde(skip_serializing_if = "is_default")]
    pub idle_timeout: i64,
    #[serde(skip_serializing_if = "is_default")]
    pub evictable: bool,
    /// Says that another task or a stream is using the session.
    #[serde(skip_serializing_if = "is_default")]
    pub in_use: bool,
    /// `stdout` and `stderr` are the session's own logs; see `Output`.
    pub stdout: Handle,
    pub stderr: Handle,
    /// Counts the processes that the session has ever owned.
    #[serde(skip_serializing_if = "is_default")]
    pub spawned: i64,
    /// Set if the session took the place of a lost one of the same name, until an update has `UpdateArgs`.`recovered`.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub lost: Option<Lost>,
}

/// Says why a session was lost.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Cause {
    /// its sandbox or the server stopped, or its plugin was unloaded
    #[serde(rename = "stopped")]
    Stopped,
    /// the server ended without shutting down
    #[serde(rename = "crashed")]
    Crashed,
    /// its idle timeout passed
    #[serde(rename = "expired")]
    Expired,
    /// it gave way at the limit
    #[serde(rename = "evicted")]
    Evicted,
    /// A value that this kit does not know, or none.
    #[serde(untagged)]
    Unknown(String),
}

impl Default for Cause {
    fn default() -> Self {
        Self::Unknown(String::new())
    }
}

/// Describes a session that had a saved value, and ended without being closed.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Lost {
    pub cause: Cause,
    /// A clause for people, such as "the sandbox was stopped".
    pub reason: String,
    /// Its last saved value. It is absent if the host could not keep that.
    #[serde(skip_serializing_if = "is_default")]
    pub saved: Value,
}

/// Names a lost session, or without a name all of the kind.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct ForgetArgs {
    #[serde(skip_serializing_if = "is_default")]
    pub kind: String,
    #[serde(skip_serializing_if = "is_default")]
    pub name: String,
}

/// Counts the lost sessions that were dropped.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Forgotten {
    pub count: i64,
}

/// A list of sessions.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Sessions {
    #[serde(deserialize_with = "null_as_default")]
    pub sessions: Vec<Session>,
}

/// Names a kind of session. Each kind has its own names and limit, and the empty kind is the
/// one that clients know.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct KindArgs {
    #[serde(skip_serializing_if = "is_default")]
    pub kind: String,
}

/// Names a session.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct OpenArgs {
    #[serde(skip_serializing_if = "is_default")]
    pub kind: String,
    /// At most 256 bytes. If it is empty the host makes one up.
    #[serde(skip_serializing_if = "is_default")]
    pub name: String,
    /// Makes the session if there is none, instead of `not_found`.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub create: Option<NewSession>,
    /// Reads the session without using it.
    #[serde(skip_serializing_if = "is_default")]
    pub peek: bool,
}

/// Describes a session to create.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct NewSession {
    #[serde(skip_serializing_if = "is_default")]
    pub data: Value,
    /// A value of at most 256 KiB that outlasts the session, unless that is closed. If one of this
    /// name was lost, the new session keeps that one's value instead, and has `Session`.`lost`.
    #[serde(skip_serializing_if = "is_default")]
    pub saved: Value,
    /// Closes the session after so long without use; 0 means never.
    #[serde(skip_serializing_if = "is_default")]
    pub idle_timeout: i64,
    /// Puts off that expiry until nothing runs in the session.
    #[serde(skip_serializing_if = "is_default")]
    pub wait_for_work: bool,
    /// How many sessions of the kind there may be. At the limit the host closes the least recently
    /// used one that is evictable, not in use and has nothing running, or else fails with `limit`.
    /// An idle `SpawnArgs`.`resident` process does not count as running.
    #[serde(skip_serializing_if = "is_default")]
    pub limit: i64,
    /// The plugin's setting behind `limit`, for that error to name.
    #[serde(skip_serializing_if = "is_default")]
    pub limit_key: String,
    #[serde(skip_serializing_if = "is_default")]
    pub evictable: bool,
}

/// Changes the fields that are set.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct UpdateArgs {
    pub session: Handle,
    /// Makes the update fail with `conflict` at any other version.
    #[serde(skip_serializing_if = "is_default")]
    pub if_version: i64,
    #[serde(skip_serializing_if = "is_default")]
    pub data: Value,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub idle_timeout: Option<i64>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub evictable: Option<bool>,
    /// Replaces `NewSession`.`saved`.
    #[serde(skip_serializing_if = "is_default")]
    pub saved: Value,
    /// Clears `Session`.`lost`.
    #[serde(skip_serializing_if = "is_default")]
    pub recovered: bool,
}

/// Names a key of at most 1 KiB. Each owner has its own keys, which go with it; the default is `sandbox`.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct KeyArgs {
    #[serde(skip_serializing_if = "is_default")]
    pub owner: Handle,
    pub key: String,
}

/// Names the key to set.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct PutArgs {
    #[serde(skip_serializing_if = "is_default")]
    pub owner: Handle,
    pub key: String,
    /// Makes the put fail with `conflict` at any other version. A key that is absent has version 0.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub if_version: Option<i64>,
    /// Puts a key of `sandbox` on disk, where it lasts until the sandbox is deleted.
    #[serde(skip_serializing_if = "is_default")]
    pub keep: bool,
    /// Gives a kept key also to the sandboxes that start from this one's memory, as they get its
    /// sessions.
    #[serde(skip_serializing_if = "is_default")]
    pub inherit: bool,
}

/// Describes a key.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Entry {
    pub key: String,
    pub version: i64,
}

/// A list of keys.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Entries {
    #[serde(deserialize_with = "null_as_default")]
    pub entries: Vec<Entry>,
}

/// Names a lock. Each owner has its own; the default is `sandbox`.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct LockArgs {
    #[serde(skip_serializing_if = "is_default")]
    pub owner: Handle,
    #[serde(skip_serializing_if = "is_default")]
    pub name: String,
    /// Fails the operation with `timeout`; 0 means never.
    #[serde(skip_serializing_if = "is_default")]
    pub timeout: i64,
    /// A handler that is started with the lock if this task ends, or is lost in a crash, without
    /// having closed it or passed it on.
    #[serde(skip_serializing_if = "is_default")]
    pub rescue: String,
    /// Started in place of `rescue` if this task is lost because its sandbox was paused or forked.
    #[serde(skip_serializing_if = "is_default")]
    pub resume: String,
    /// For either handler; at most 1 KiB.
    #[serde(skip_serializing_if = "is_default")]
    pub state: Value,
}

/// A lock that is held.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Lock {
    pub handle: Handle,
    /// That of its owner, if that is a session, so that one that has not changed need not be read
    /// again.
    #[serde(skip_serializing_if = "is_default")]
    pub version: i64,
}

/// Describes a piece of work that begins.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct NewActivity {
    /// The command or code, or else a few words. The host keeps its first 8 KiB.
    pub label: String,
    /// A word for people, such as "cell"; at most 32 bytes. The default is "command".
    #[serde(skip_serializing_if = "is_default")]
    pub kind: String,
    /// The process that does the work. The console shows the two together, and can kill the
    /// process.
    #[serde(skip_serializing_if = "is_default")]
    pub proc: Handle,
    /// Says that SIGINT to the foreground of `proc` ends the work and spares the process. The
    /// console then offers that.
    #[serde(skip_serializing_if = "is_default")]
    pub interruptible: bool,
    /// `stdout` and `stderr` are where the host finds the output as it grows.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub stdout: Option<ActivityOutput>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub stderr: Option<ActivityOutput>,
    #[serde(skip_serializing_if = "is_default")]
    pub owner: Handle,
}

/// The part of a log that is an activity's output.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct ActivityOutput {
    pub log: Handle,
    #[serde(skip_serializing_if = "is_default")]
    pub from: i64,
    /// `after` and `until` are markers of at most 1 KiB, which are not shown. The output starts
    /// behind the first `after` from the offset on, and stops at the next `until`.
    #[serde(skip_serializing_if = "is_default")]
    pub after: String,
    #[serde(skip_serializing_if = "is_default")]
    pub until: String,
}

/// How an activity ended.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Outcome {
    #[serde(rename = "ok")]
    Ok,
    #[serde(rename = "error")]
    Error,
    #[serde(rename = "timeout")]
    Timeout,
    /// or interrupted
    #[serde(rename = "killed")]
    Killed,
    /// A value that this kit does not know, or none.
    #[serde(untagged)]
    Unknown(String),
}

impl Default for Outcome {
    fn default() -> Self {
        Self::Unknown(String::new())
    }
}

/// Ends an activity.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct ActivityResult {
    pub activity: Handle,
    pub outcome: Outcome,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub exit_code: Option<i64>,
}

/// Gives a WebSocket's binary messages to the host, which carries a process's stdin and output
/// in them. Only text messages start tasks, and a `stream.send` follows all that the process
/// had written by then.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Attach {
    pub proc: Handle,
    /// `stdout` and `stderr` are the offsets from which output is sent.
    #[serde(skip_serializing_if = "is_default")]
    pub stdout: i64,
    #[serde(skip_serializing_if = "is_default")]
    pub stderr: i64,
}

/// Says how a stream of bytes is cut into messages.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize, Default)]
pub enum Framing {
    /// bytes, as they are
    #[default]
    #[serde(rename = "")]
    None,
    /// a byte of flags, the length in four bytes with the highest first, and at most 4 MiB, as in
    /// Connect and gRPC
    #[serde(rename = "prefixed")]
    Prefixed,
    /// A value that this kit does not know, or none.
    #[serde(untagged)]
    Unknown(String),
}

/// Heads a message of a request's body.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Message {
    #[serde(skip_serializing_if = "is_default")]
    pub flags: i64,
    /// Says that the body has ended, and there is no message.
    #[serde(skip_serializing_if = "is_default")]
    pub end: bool,
}

/// Describes a part of a multipart form.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct FormPart {
    #[serde(skip_serializing_if = "is_default")]
    pub name: String,
    /// As the client gave it, with any folders.
    #[serde(skip_serializing_if = "is_default")]
    pub file_name: String,
    /// Says that the form has ended, and there is no part.
    #[serde(skip_serializing_if = "is_default")]
    pub end: bool,
}

/// The reply of a filter's "setup" handler, which runs once when the module is loaded, with no
/// sandbox and no operations. Any other status than 200 fails the load.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct FilterSetup {
    /// Spares the filter the requests that it has no use for. They pass at no cost.
    #[serde(skip_serializing_if = "is_default")]
    pub hear: Hear,
    /// Narrows that to requests with a text that one of these RE2 expressions matches.
    #[serde(skip_serializing_if = "is_default", deserialize_with = "null_as_default")]
    pub r#match: Vec<String>,
    /// Lists strings that the host hides in the output of every sandbox that has the filter.
    #[serde(skip_serializing_if = "is_default", deserialize_with = "null_as_default")]
    pub mask: Vec<String>,
}

/// Says which requests a filter is asked about.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize, Default)]
pub enum Hear {
    /// every request
    #[default]
    #[serde(rename = "")]
    All,
    /// those with text to be run
    #[serde(rename = "text")]
    Text,
    /// none, for a filter that only masks
    #[serde(rename = "none")]
    None,
    /// A value that this kit does not know, or none.
    #[serde(untagged)]
    Unknown(String),
}

/// Says how a request has come in.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Via {
    /// an HTTP request, also one that opens a stream or a WebSocket
    #[serde(rename = "route")]
    Route,
    /// an MCP tool
    #[serde(rename = "tool")]
    Tool,
    /// another plugin's plugin.call
    #[serde(rename = "call")]
    Call,
    /// a WebSocket message
    #[serde(rename = "message")]
    Message,
    /// lines that a client has typed or sent to a process
    #[serde(rename = "stdin")]
    Stdin,
    /// A value that this kit does not know, or none.
    #[serde(untagged)]
    Unknown(String),
}

impl Default for Via {
    fn default() -> Self {
        Self::Unknown(String::new())
    }
}

/// The input of a filter's "before" handler, which replies with a `Verdict`.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct FilterRequest {
    pub via: Via,
    /// The id of the sandbox that the request is about.
    pub sandbox: String,
    /// `plugin` and `handler` are to serve it. Both are empty if the host or a configured MCP
    /// server is.
    #[serde(skip_serializing_if = "is_default")]
    pub plugin: String,
    #[serde(skip_serializing_if = "is_default")]
    pub handler: String,
    /// The route, such as "POST /v1/bash/exec", or the tool.
    #[serde(skip_serializing_if = "is_default")]
    pub name: String,
    /// What the handler would get. It is absent for stdin, and for a message that is not JSON.
    #[serde(skip_serializing_if = "is_default")]
    pub input: Value,
    /// Holds the parts of the request that are to be run.
    #[serde(skip_serializing_if = "is_default", deserialize_with = "null_as_default")]
    pub texts: Vec<RunText>,
    /// Says that the filter has passed these very texts on their way to the calling plugin, and so
    /// should not rewrite them again.
    #[serde(skip_serializing_if = "is_default")]
    pub seen: bool,
}

/// Text to be run.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct RunText {
    /// Its path in the input, such as "process.args.2". Stdin has none, nor has a command line that
    /// the host has joined.
    #[serde(skip_serializing_if = "is_default")]
    pub field: String,
    pub text: String,
}

/// The input of a filter's "after" handler, which replies with a `Verdict`. It runs before a
/// whole reply is sent, but after a stream or a file, which it therefore cannot refuse.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct FilterResult {
    /// As the filter passed it on.
    pub request: FilterRequest,
    pub status: i64,
    /// The time since the handler started.
    pub took: i64,
    /// A whole reply with its masks applied, in a log that the task owns.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub body: Option<Log>,
}

/// What a filter decides.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Action {
    /// let it go on
    #[serde(rename = "pass")]
    Pass,
    /// answer 403
    #[serde(rename = "refuse")]
    Refuse,
    /// let it go on once an operator approves; only before the handler
    #[serde(rename = "hold")]
    Hold,
    /// A value that this kit does not know, or none.
    #[serde(untagged)]
    Unknown(String),
}

impl Default for Action {
    fn default() -> Self {
        Self::Unknown(String::new())
    }
}

/// A filter's reply, without an envelope. Any other reply, or none, refuses the request.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Verdict {
    pub action: Action,
    /// Tells the client why it is refused, or the operator why it is held.
    #[serde(skip_serializing_if = "is_default")]
    pub reason: String,
    /// Refuses a held request that nobody has decided on by then; the default is 10 minutes.
    #[serde(skip_serializing_if = "is_default")]
    pub timeout: i64,
    /// Replaces the request's, and is checked against the handler's schema again.
    #[serde(skip_serializing_if = "is_default")]
    pub input: Value,
    /// Replaces texts, each by its `RunText`.`field`.
    #[serde(skip_serializing_if = "is_default", deserialize_with = "null_as_default")]
    pub rewrite: BTreeMap<String, String>,
    /// A line of up to 1 KiB for later filters, the handler, the audit log and the client.
    #[serde(skip_serializing_if = "is_default")]
    pub note: String,
    /// Lists strings to hide in the sandbox's output from now until it stops.
    #[serde(skip_serializing_if = "is_default", deserialize_with = "null_as_default")]
    pub mask: Vec<String>,
}

/// Names a file.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct PathArgs {
    pub path: String,
}

/// The kind of a file.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum FileType {
    #[serde(rename = "file")]
    File,
    #[serde(rename = "dir")]
    Dir,
    #[serde(rename = "symlink")]
    Symlink,
    #[serde(rename = "other")]
    Other,
    /// A value that this kit does not know, or none.
    #[serde(untagged)]
    Unknown(String),
}

impl Default for FileType {
    fn default() -> Self {
        Self::Unknown(String::new())
    }
}

/// Describes a file.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct FileInfo {
    /// Absolute and free of symlinks; in a `Listing` it is the name.
    pub path: String,
    pub r#type: FileType,
    pub size: i64,
    pub mode: u32,
    pub modified_at: i64,
}

/// The content of a folder.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Listing {
    #[serde(deserialize_with = "null_as_default")]
    pub entries: Vec<FileInfo>,
}

/// Names part of a file.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct FileReadArgs {
    pub path: String,
    #[serde(skip_serializing_if = "is_default")]
    pub offset: i64,
    /// Defaults to as much as is allowed.
    #[serde(skip_serializing_if = "is_default")]
    pub length: i64,
}

/// Names the file to write.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct FileWriteArgs {
    pub path: String,
    /// For a new file, and defaults to 0644. An old one keeps its own.
    #[serde(skip_serializing_if = "is_default")]
    pub mode: u32,
    /// Adds to the end instead.
    #[serde(skip_serializing_if = "is_default")]
    pub append: bool,
    /// Fails with EEXIST instead of replacing a file.
    #[serde(skip_serializing_if = "is_default")]
    pub exclusive: bool,
    /// Writes over the old content, which is many times quicker. A reader meanwhile, or a failure,
    /// may see a mixture of both.
    #[serde(skip_serializing_if = "is_default")]
    pub in_place: bool,
}

/// Names what to remove.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct RemoveArgs {
    pub path: String,
    /// Allows a folder that is not empty.
    #[serde(skip_serializing_if = "is_default")]
    pub recursive: bool,
}

/// A private folder. Its path is short enough for Unix sockets.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Scratch {
    pub handle: Handle,
    pub path: String,
}

/// Counts an archive's members, and the bytes of its files.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Unpacked {
    pub members: i64,
    pub size: i64,
}

/// Names the file to send.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct FileReplyArgs {
    pub path: String,
    /// Defaults to the content type application/octet-stream.
    #[serde(skip_serializing_if = "is_default", deserialize_with = "null_as_default")]
    pub headers: BTreeMap<String, String>,
    /// Breaks the reply off if the file changes, or fails with `conflict` if the reply has not
    /// begun.
    #[serde(skip_serializing_if = "is_default")]
    pub unchanged: bool,
}

/// Names the lines in [`from`, `to`). They count from 0, or if negative from the end.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct LinesArgs {
    pub path: String,
    #[serde(skip_serializing_if = "is_default")]
    pub from: i64,
    /// Defaults to the file's end.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub to: Option<i64>,
    /// Gives them as "cat -n" does, without a BOM or carriage returns.
    #[serde(skip_serializing_if = "is_default")]
    pub numbered: bool,
}

/// Holds lines of a file, with their line ends.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Lines {
    pub log: Log,
    /// Counts the lines up to To, or all of a file that ends before it.
    pub seen: i64,
    /// Says that they hold a NUL, and `malformed` that they are not UTF-8.
    #[serde(skip_serializing_if = "is_default")]
    pub binary: bool,
    #[serde(skip_serializing_if = "is_default")]
    pub malformed: bool,
}

/// Says what an edit does.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum EditKind {
    /// replace Old, unless it occurs more than once
    #[serde(rename = "only")]
    Only,
    /// replace the first Old
    #[serde(rename = "first")]
    First,
    /// replace the last Old
    #[serde(rename = "last")]
    Last,
    /// replace every Old
    #[serde(rename = "all")]
    All,
    /// add whole lines after the first Line lines
    #[serde(rename = "insert")]
    Insert,
    /// make the file what Log holds
    #[serde(rename = "restore")]
    Restore,
    /// A value that this kit does not know, or none.
    #[serde(untagged)]
    Unknown(String),
}

impl Default for EditKind {
    fn default() -> Self {
        Self::Unknown(String::new())
    }
}

/// Describes an edit.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct EditArgs {
    pub path: String,
    pub kind: EditKind,
    /// The text to replace. Its "\n" also matches "\r\n". If it has a "\r" of its own, it and the
    /// new text are taken exactly as they are.
    #[serde(skip_serializing_if = "is_default")]
    pub old: String,
    #[serde(skip_serializing_if = "is_default")]
    pub line: i64,
    #[serde(skip_serializing_if = "is_default")]
    pub log: Handle,
    /// Makes the edit fail with `conflict` on any other content.
    #[serde(skip_serializing_if = "is_default")]
    pub if_digest: String,
    /// Asks for the content before and after, as logs that the task owns.
    #[serde(skip_serializing_if = "is_default")]
    pub keep: bool,
}

/// Says what an edit did.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Edited {
    /// The number of places changed; with 0 the file was not touched.
    pub count: i64,
    /// Holds the lines, from 0, of the first 20 such places, or of the occurrences among which `only`
    /// would not choose.
    #[serde(skip_serializing_if = "is_default", deserialize_with = "null_as_default")]
    pub lines: Vec<i64>,
    /// The SHA-256 of the content afterwards, in hex.
    pub digest: String,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub before: Option<Log>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub after: Option<Log>,
}

/// Names the files to describe.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct DescribeArgs {
    #[serde(deserialize_with = "null_as_default")]
    pub paths: Vec<String>,
    /// Asks for the extended attributes whose names start with it. It starts with "user.".
    #[serde(skip_serializing_if = "is_default")]
    pub attributes: String,
}

/// Lists files in the order in which they were asked for.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Described {
    #[serde(deserialize_with = "null_as_default")]
    pub files: Vec<FileDetail>,
}

/// Describes a file in full.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct FileDetail {
    /// Has the path as it was given.
    pub file: FileInfo,
    /// Has the mode's set-user-id (4), set-group-id (2) and sticky (1) bits.
    #[serde(skip_serializing_if = "is_default")]
    pub special: u32,
    /// `owner` and `group` are names, or numbers where the sandbox has no name.
    pub owner: String,
    pub group: String,
    /// The text of a symlink, and `target` what it leads to, if that exists and is within reach.
    #[serde(skip_serializing_if = "is_default")]
    pub link: String,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub target: Option<FileInfo>,
    /// Has the names without `DescribeArgs`.`attributes`. Those that cannot be read are left out.
    #[serde(skip_serializing_if = "is_default", deserialize_with = "null_as_default")]
    pub attributes: BTreeMap<String, String>,
}

/// Gives a file's old and new paths.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct RenameArgs {
    pub from: String,
    pub to: String,
}

/// Changes what is set.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct FileChange {
    pub path: String,
    /// As in `UserArgs`. The file gets that user's group too.
    #[serde(skip_serializing_if = "is_default")]
    pub owner: String,
    /// Starts with "user.". The extended attributes whose names start with it are replaced by `attributes`,
    /// whose names get the prefix.
    #[serde(skip_serializing_if = "is_default")]
    pub prefix: String,
    #[serde(skip_serializing_if = "is_default", deserialize_with = "null_as_default")]
    pub attributes: BTreeMap<String, String>,
    /// Has `fs.receive_as` fail with EEXIST if the file exists once the body has come.
    #[serde(skip_serializing_if = "is_default")]
    pub exclusive: bool,
}

/// Chooses among what is below a folder. Globs know *, ?, [a-z], {a,b} and **; a list holds at
/// most 64, of 1 KiB each. In `include` and `exclude`, a glob without a slash is for a name at
/// any depth.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Filter {
    /// 1 for the folder's own entries; 0 means any.
    #[serde(skip_serializing_if = "is_default")]
    pub depth: i64,
    /// A glob for the whole path below the folder.
    #[serde(skip_serializing_if = "is_default")]
    pub pattern: String,
    #[serde(skip_serializing_if = "is_default", deserialize_with = "null_as_default")]
    pub include: Vec<String>,
    /// Also keeps a folder from being entered.
    #[serde(skip_serializing_if = "is_default", deserialize_with = "null_as_default")]
    pub exclude: Vec<String>,
    /// Keeps only the files whose names end in one, in any letter case.
    #[serde(skip_serializing_if = "is_default", deserialize_with = "null_as_default")]
    pub suffixes: Vec<String>,
    /// Leaves out names that start with a dot, unless a glob has that dot too.
    #[serde(skip_serializing_if = "is_default")]
    pub skip_hidden: bool,
}

/// Describes a listing.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct WalkArgs {
    pub path: String,
    pub filter: Filter,
    #[serde(skip_serializing_if = "is_default")]
    pub files_only: bool,
    /// "path", the default, or "name", "size", "modified" or "type".
    #[serde(skip_serializing_if = "is_default")]
    pub sort: String,
    #[serde(skip_serializing_if = "is_default")]
    pub descending: bool,
    /// Keeps the first so many in that order; the default and most is 50,000.
    #[serde(skip_serializing_if = "is_default")]
    pub limit: i64,
}

/// A listing.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Walked {
    /// The folder, free of symlinks. The entries' paths are relative to it.
    pub root: String,
    /// Describes a symlink by its target, where that is within reach.
    #[serde(deserialize_with = "null_as_default")]
    pub entries: Vec<FileInfo>,
    /// Counts all that matched, beyond the limit too.
    pub total: i64,
    /// Counts the folders that could not be read.
    pub skipped: i64,
    /// Names the limit that made the result incomplete.
    #[serde(skip_serializing_if = "is_default")]
    pub cut: String,
}

/// Describes a search.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct GrepArgs {
    pub path: String,
    pub filter: Filter,
    /// An RE2 regular expression of at most 16 KiB.
    pub pattern: String,
    #[serde(skip_serializing_if = "is_default")]
    pub literal: bool,
    #[serde(skip_serializing_if = "is_default")]
    pub ignore_case: bool,
    /// Lets a match span lines, and "." match a line end.
    #[serde(skip_serializing_if = "is_default")]
    pub multiline: bool,
    /// `before` and `after` ask for up to 20 lines around each match.
    #[serde(skip_serializing_if = "is_default")]
    pub before: i64,
    #[serde(skip_serializing_if = "is_default")]
    pub after: i64,
    /// Skips the larger files in a folder; the default and most is 64 MiB.
    #[serde(skip_serializing_if = "is_default")]
    pub max_size: i64,
    /// Skips so many matches.
    #[serde(skip_serializing_if = "is_default")]
    pub offset: i64,
    /// How many to return; the default and most is 10,000.
    #[serde(skip_serializing_if = "is_default")]
    pub limit: i64,
}

/// The result of a search.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Grepped {
    /// The file or folder, free of symlinks.
    pub root: String,
    #[serde(deserialize_with = "null_as_default")]
    pub matches: Vec<GrepMatch>,
    /// Counts the files read, and `matched` those with a match in `matches`.
    pub searched: i64,
    pub matched: i64,
    /// Counts what was too large, or could not be read.
    #[serde(skip_serializing_if = "is_default")]
    pub skipped: i64,
    /// Names the limit that made the result incomplete.
    #[serde(skip_serializing_if = "is_default")]
    pub cut: String,
}

/// The line or lines of one match. Each text is cut at 4 KiB, and then ends in "…".
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct GrepMatch {
    /// Relative to the root, and empty where that is the file.
    #[serde(skip_serializing_if = "is_default")]
    pub path: String,
    /// Counts from 0.
    pub line: i64,
    pub text: String,
    #[serde(skip_serializing_if = "is_default", deserialize_with = "null_as_default")]
    pub before: Vec<String>,
    #[serde(skip_serializing_if = "is_default", deserialize_with = "null_as_default")]
    pub after: Vec<String>,
}

/// Describes a watch.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct WatchArgs {
    pub path: String,
    /// Chooses among what is below a folder.
    pub filter: Filter,
    /// Watches the path itself, and nothing below it.
    #[serde(skip_serializing_if = "is_default")]
    pub shallow: bool,
    /// How long changes are gathered before their net effect is told.
    #[serde(skip_serializing_if = "is_default")]
    pub debounce: i64,
    #[serde(skip_serializing_if = "is_default")]
    pub owner: Handle,
}

/// A watch that has begun.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Watch {
    pub handle: Handle,
    /// Free of symlinks.
    pub path: String,
    /// Describes what was there when the watch began, if anything was.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub found: Option<Change>,
}

/// Asks for the changes after a number.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct ChangesArgs {
    pub watch: Handle,
    #[serde(skip_serializing_if = "is_default")]
    pub after: i64,
    /// How many to return; the default and most is 1,000.
    #[serde(skip_serializing_if = "is_default")]
    pub limit: i64,
    /// First waits until the changes made before the call are numbered, which takes the watch's
    /// debounce.
    #[serde(skip_serializing_if = "is_default")]
    pub settle: bool,
}

/// Part of a watch's history.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Changes {
    #[serde(deserialize_with = "null_as_default")]
    pub changes: Vec<Change>,
    /// The After for the next call, and `last` the newest number so far.
    pub next: i64,
    pub last: i64,
    /// Says that changes between After and `next` were dropped or missed.
    #[serde(skip_serializing_if = "is_default")]
    pub lost: bool,
}

/// Something that happened to a file.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Change {
    pub number: i64,
    /// "create", "write", "remove", "rename" or "chmod".
    pub kind: String,
    pub at: i64,
    /// Has an absolute path. For a removal it is the file as last seen.
    pub file: FileInfo,
    #[serde(skip_serializing_if = "is_default")]
    pub inode: u64,
    /// A renamed file's earlier path.
    #[serde(skip_serializing_if = "is_default")]
    pub from: String,
}

/// Names an image, by a name or its id.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct ImageArgs {
    pub image: String,
}

/// Gives an image a name, which is NAME or NAME:TAG.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct ImageNameArgs {
    pub image: String,
    pub name: String,
}

/// Describes an image.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Image {
    pub id: String,
    /// Each have a tag or a digest.
    #[serde(skip_serializing_if = "is_default", deserialize_with = "null_as_default")]
    pub names: Vec<String>,
    pub size: i64,
    #[serde(skip_serializing_if = "is_default")]
    pub user: String,
    #[serde(skip_serializing_if = "is_default")]
    pub workdir: String,
    #[serde(skip_serializing_if = "is_default", deserialize_with = "null_as_default")]
    pub labels: BTreeMap<String, String>,
    pub created_at: i64,
}

/// A list of images.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Images {
    #[serde(deserialize_with = "null_as_default")]
    pub images: Vec<Image>,
}

/// Names an upload, with up to 128 letters, digits, "_" and "-". Each plugin has its own names.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct UploadArgs {
    pub name: String,
}

/// The place for an archive.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Upload {
    /// Says that the server has an archive under the name already. A PUT replaces it.
    #[serde(skip_serializing_if = "is_default")]
    pub present: bool,
    /// The path of a URL of the server's. It is secret, as the PUT needs no token.
    pub path: String,
}

/// Describes a build.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct NewBuild {
    /// Has the form of an upload's name. One that is in use fails with `conflict`.
    pub id: String,
    /// Make up the context: each is a folder of its name.
    #[serde(skip_serializing_if = "is_default", deserialize_with = "null_as_default")]
    pub uploads: Vec<String>,
    /// Go to the image if the build succeeds.
    #[serde(deserialize_with = "null_as_default")]
    pub names: Vec<String>,
    /// Are the values of ARG instructions, and `labels` go over those of the Dockerfile.
    #[serde(skip_serializing_if = "is_default", deserialize_with = "null_as_default")]
    pub args: BTreeMap<String, String>,
    #[serde(skip_serializing_if = "is_default", deserialize_with = "null_as_default")]
    pub labels: BTreeMap<String, String>,
    /// A line of the Dockerfile, from which on no step comes from the cache.
    #[serde(skip_serializing_if = "is_default")]
    pub fresh_from: i64,
}

/// Names a build.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct BuildArgs {
    pub id: String,
    /// The number of the log's lines to skip.
    #[serde(skip_serializing_if = "is_default")]
    pub from: i64,
}

/// Describes a build.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Build {
    /// 0 while it runs. After that it has either `image`, which is an id, or `error`.
    #[serde(skip_serializing_if = "is_default")]
    pub ended_at: i64,
    #[serde(skip_serializing_if = "is_default")]
    pub image: String,
    #[serde(skip_serializing_if = "is_default")]
    pub error: String,
    /// The line of the Dockerfile that `error` is about, if any.
    #[serde(skip_serializing_if = "is_default")]
    pub line: i64,
    /// Has its steps and their output. Output beyond 1 MiB is left out.
    #[serde(skip_serializing_if = "is_default", deserialize_with = "null_as_default")]
    pub log: Vec<BuildLine>,
}

/// A line of a build's log.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct BuildLine {
    pub at: i64,
    pub text: String,
}

/// The credential of a URL.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Link {
    /// Needs no escaping in a URL.
    pub key: String,
}

/// Describes a sandbox.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct SandboxDetail {
    pub id: String,
    pub isolation: String,
    pub workspace: String,
    pub home: String,
}

/// Chooses a runtime. With a family alone it is that family's default. With a name alone it is
/// the [runtimes] entry of that name, or else the default of the family of that name, or else
/// that program on the sandbox's PATH.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct RuntimeArgs {
    #[serde(skip_serializing_if = "is_default")]
    pub family: String,
    #[serde(skip_serializing_if = "is_default")]
    pub runtime: String,
}

/// Describes a program that plugins can spawn.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Runtime {
    pub name: String,
    pub family: String,
    #[serde(skip_serializing_if = "is_default")]
    pub version: String,
    #[serde(skip_serializing_if = "is_default")]
    pub description: String,
    #[serde(skip_serializing_if = "is_default")]
    pub default: bool,
    /// Its command line, with placeholders unfilled.
    #[serde(skip_serializing_if = "is_default", deserialize_with = "null_as_default")]
    pub command: Vec<String>,
    /// Says that it has a compile step.
    #[serde(skip_serializing_if = "is_default")]
    pub compiles: bool,
    #[serde(skip_serializing_if = "is_default")]
    pub language: String,
    #[serde(skip_serializing_if = "is_default")]
    pub extension: String,
    /// Set for a resident interpreter. Written to its stdin, that text makes it run the code in "{file}",
    /// and then print "{marker}", perhaps an exit code, and a newline.
    #[serde(skip_serializing_if = "is_default")]
    pub repl: String,
    /// A kernel's: "signal" or "message".
    #[serde(skip_serializing_if = "is_default")]
    pub interrupt_mode: String,
    /// Says why it cannot run, and what to do about it.
    #[serde(skip_serializing_if = "is_default")]
    pub problem: String,
}

/// A list of runtimes.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Runtimes {
    #[serde(deserialize_with = "null_as_default")]
    pub runtimes: Vec<Runtime>,
}

/// Names a language.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct LanguageArgs {
    pub name: String,
}

/// Says who runs code in a language.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Language {
    pub name: String,
    #[serde(skip_serializing_if = "is_default", deserialize_with = "null_as_default")]
    pub aliases: Vec<String>,
    #[serde(skip_serializing_if = "is_default")]
    pub description: String,
    /// `plugin` and `handler` take a `CodeRequest`. The handler replies with a `CodeResult` as the "data"
    /// of the usual envelope.
    pub plugin: String,
    pub handler: String,
    /// The one that serves it, where the manifest names one. `language.list` fills in its `version`
    /// and `problem`.
    #[serde(skip_serializing_if = "is_default")]
    pub runtime: String,
    #[serde(skip_serializing_if = "is_default")]
    pub version: String,
    #[serde(skip_serializing_if = "is_default")]
    pub problem: String,
    /// The path under which a client can stop running code, where the manifest names one: POST
    /// PATH/ID/interrupt keeps the session, and DELETE PATH/ID ends it.
    #[serde(skip_serializing_if = "is_default")]
    pub sessions: String,
    /// The handler that ends a session, where the manifest has one. Its input has the session's id
    /// as `close_field`.
    #[serde(skip_serializing_if = "is_default")]
    pub close: String,
    #[serde(skip_serializing_if = "is_default")]
    pub close_field: String,
    /// Says that `handler` honours `CodeRequest`.`cell`.
    #[serde(skip_serializing_if = "is_default")]
    pub cells: bool,
}

/// A list of languages.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Languages {
    #[serde(deserialize_with = "null_as_default")]
    pub languages: Vec<Language>,
}

/// Names a handler of a route or language of another plugin.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct CallArgs {
    pub plugin: String,
    pub handler: String,
    /// Lets the handler answer with a stream. The call then completes when that begins.
    #[serde(skip_serializing_if = "is_default")]
    pub stream: bool,
}

/// The other plugin's reply. The task owns the body's log.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct CallReply {
    pub status: i64,
    pub body: Log,
    /// Says that `body` grows until `ended`. It is lossless, so a long one must be trimmed. The end
    /// of the calling task is to the handler as a client that disconnects.
    #[serde(skip_serializing_if = "is_default")]
    pub streamed: bool,
}

/// The input of a language's handler.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct CodeRequest {
    pub language: String,
    pub code: String,
    /// `Language`.`runtime`.
    #[serde(skip_serializing_if = "is_default")]
    pub runtime: String,
    /// In seconds, as clients give it.
    pub timeout: i64,
    #[serde(skip_serializing_if = "is_default")]
    pub cwd: String,
    /// Asks for a session, under `session_id` or a new name.
    #[serde(skip_serializing_if = "is_default")]
    pub stateful: bool,
    #[serde(skip_serializing_if = "is_default")]
    pub session_id: String,
    /// Comes from plugins that serve a notebook's API, and never from /v1/code.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub cell: Option<CellOptions>,
}

/// Marks a streamed `CodeRequest` as a cell of a notebook. The code is interrupted when the
/// caller goes, and a new session never expires. The result may leave out what events have
/// told, and may have an "execution_count".
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct CellOptions {
    /// As in `UserArgs`, for the processes that the request starts.
    #[serde(skip_serializing_if = "is_default")]
    pub user: String,
    /// Added to the environment while this code runs.
    #[serde(skip_serializing_if = "is_default", deserialize_with = "null_as_default")]
    pub env: BTreeMap<String, String>,
    /// Code for a Jupyter kernel, which runs silently before the first cell that it gets.
    #[serde(skip_serializing_if = "is_default")]
    pub setup: String,
}

/// What a language's handler returns. Text is the type of bulk text, and Output that of a
/// Jupyter-style output.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default, bound(deserialize = "Text: Deserialize<'de> + Default, Output: Deserialize<'de> + Default"))]
pub struct CodeResult<Text, Output> {
    pub language: String,
    /// "ok", "error" or "timeout".
    pub status: String,
    pub code: String,
    #[serde(deserialize_with = "null_as_default")]
    pub outputs: Vec<Output>,
    pub stdout: Text,
    pub stderr: Text,
    pub exit_code: i64,
    #[serde(skip_serializing_if = "is_default", deserialize_with = "null_as_default")]
    pub traceback: Vec<String>,
    #[serde(skip_serializing_if = "is_default")]
    pub session_id: String,
}

/// Names a sandbox, by its id or name.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct SandboxArgs {
    pub sandbox: String,
}

/// Holds a credential.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Token {
    pub token: String,
}

/// Names a sandbox to enter.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct EnterArgs {
    pub sandbox: String,
    /// Neither wakes it nor keeps it awake. If it is stopped or paused, the operation fails with `conflict`.
    #[serde(skip_serializing_if = "is_default")]
    pub passive: bool,
}

/// Narrows a list.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct LabelArgs {
    /// Keeps only what has a label of this name.
    #[serde(skip_serializing_if = "is_default")]
    pub label: String,
}

/// What becomes of a sandbox at the end of its lifetime.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Expiry {
    /// the default
    #[serde(rename = "delete")]
    Delete,
    #[serde(rename = "stop")]
    Stop,
    /// or stop, if it cannot be paused
    #[serde(rename = "pause")]
    Pause,
    /// stop, drop what it has written, and delete it a day later
    #[serde(rename = "discard")]
    Discard,
    /// A value that this kit does not know, or none.
    #[serde(untagged)]
    Unknown(String),
}

impl Default for Expiry {
    fn default() -> Self {
        Self::Unknown(String::new())
    }
}

/// Describes a sandbox to create. What it leaves out comes from its template. What goes beyond
/// the server's ceilings fails with `denied`.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct NewSandbox {
    /// Up to 128 letters, digits and ". _ -". One that is taken fails with `conflict`.
    #[serde(skip_serializing_if = "is_default")]
    pub name: String,
    #[serde(skip_serializing_if = "is_default")]
    pub template: String,
    /// The name or id of one of the server's images, or else a reference that the server pulls.
    #[serde(skip_serializing_if = "is_default")]
    pub image: String,
    /// Makes an `image` that the server lacks fail with `not_found`.
    #[serde(skip_serializing_if = "is_default")]
    pub no_pull: bool,
    /// Gives it its first files.
    #[serde(skip_serializing_if = "is_default")]
    pub snapshot: String,
    /// Instead names a sandbox whose present files it gets, and whose template, environment,
    /// limits, network, lifetime and idle stop are its defaults.
    #[serde(skip_serializing_if = "is_default")]
    pub fork: String,
    /// `memory`, if false, leaves out the processes of the snapshot, the forked sandbox or the warm
    /// template. If true, it fails with `unsupported` without `NamedSandbox`.`saves_memory`.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub memory: Option<bool>,
    /// An absolute path. A snapshot's or a fork's cannot be changed.
    #[serde(skip_serializing_if = "is_default")]
    pub workspace: String,
    #[serde(skip_serializing_if = "is_default", deserialize_with = "null_as_default")]
    pub env: BTreeMap<String, String>,
    /// Last with the sandbox, and whoever may see it sees them; at most 256 KiB.
    #[serde(skip_serializing_if = "is_default", deserialize_with = "null_as_default")]
    pub labels: BTreeMap<String, String>,
    pub limits: Resources,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub network: Option<Network>,
    #[serde(skip_serializing_if = "is_default")]
    pub lifetime: i64,
    #[serde(skip_serializing_if = "is_default")]
    pub on_expiry: Expiry,
    /// Stops it, or pauses it if it saves its memory, after so long without work; 0 means never.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub idle_stop: Option<i64>,
    /// `suspension`, `ports` and `sampled` do not pass to a fork.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub suspension: Option<Suspension>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub ports: Option<PortAccess>,
    /// Has it measured every 5 seconds while it runs, for `sandbox.usage`.
    #[serde(skip_serializing_if = "is_default")]
    pub sampled: bool,
}

/// Makes a sandbox's pause or stop last, if an operation or the end of its lifetime caused it.
/// The sandbox is then suspended, also after a restart of the server: its lifetime is over, and
/// a request that would wake it fails with `conflict`. A new lifetime ends that, and then `sandbox.enter`
/// wakes it.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Suspension {
    /// Lets any request wake it all the same, which gives it this lifetime.
    #[serde(skip_serializing_if = "is_default")]
    pub resume_for: i64,
    /// Has it deleted once it has been suspended for so long; 0 means never.
    #[serde(skip_serializing_if = "is_default")]
    pub retention: i64,
}

/// Gives each port of a sandbox the host name PORT-ID.DOMAIN, with no token in its URL.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct PortAccess {
    /// Admits whoever knows that name. Otherwise a request needs a token of the sandbox's in `token_header`.
    #[serde(skip_serializing_if = "is_default")]
    pub public: bool,
    #[serde(skip_serializing_if = "is_default")]
    pub token_header: String,
    /// Replaces the `host` that programs get. "{port}" in it is filled in.
    #[serde(skip_serializing_if = "is_default")]
    pub host: String,
    /// Lists the ports whose programs speak HTTPS. Their certificates are not checked.
    #[serde(skip_serializing_if = "is_default", deserialize_with = "null_as_default")]
    pub tls: Vec<i64>,
}

/// Bounds all that runs in a sandbox. What is zero is the template's in a request, and without
/// limit in a description.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Resources {
    /// `memory` and `disk` are bytes, and `cpu` is cores.
    #[serde(skip_serializing_if = "is_default")]
    pub memory: i64,
    #[serde(skip_serializing_if = "is_default")]
    pub disk: i64,
    #[serde(skip_serializing_if = "is_default")]
    pub cpu: f64,
    #[serde(skip_serializing_if = "is_default")]
    pub processes: i64,
}

/// Says how far a sandbox reaches. A description may also say "host", for the server's own
/// network, which only a template can give.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum NetworkMode {
    /// nothing
    #[serde(rename = "none")]
    None,
    /// the listed hosts
    #[serde(rename = "allow")]
    Allow,
    /// every public address
    #[serde(rename = "public")]
    Public,
    /// in no description: the most that the server allows, with Deny and Secrets
    #[serde(rename = "widest")]
    Widest,
    /// A value that this kit does not know, or none.
    #[serde(untagged)]
    Unknown(String),
}

impl Default for NetworkMode {
    fn default() -> Self {
        Self::Unknown(String::new())
    }
}

/// Says what a sandbox may reach.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Network {
    pub mode: NetworkMode,
    /// Holds host names, "*.example.com", addresses and CIDR ranges, each with an optional port.
    #[serde(skip_serializing_if = "is_default", deserialize_with = "null_as_default")]
    pub allow: Vec<String>,
    /// Has entries of the same form, which are never reached. Those of the server's settings are
    /// added.
    #[serde(skip_serializing_if = "is_default", deserialize_with = "null_as_default")]
    pub deny: Vec<String>,
    #[serde(skip_serializing_if = "is_default", deserialize_with = "null_as_default")]
    pub secrets: Vec<Secret>,
}

/// A header that the server adds to the sandbox's HTTP and HTTPS requests for a host, which it
/// sends on with TLS.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Secret {
    pub host: String,
    pub header: String,
    /// Left out of descriptions.
    #[serde(skip_serializing_if = "is_default")]
    pub value: String,
}

/// Changes the fields that are set, all or none.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct SandboxChange {
    pub sandbox: String,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub network: Option<Network>,
    /// Are set, or removed if they are empty.
    #[serde(skip_serializing_if = "is_default", deserialize_with = "null_as_default")]
    pub labels: BTreeMap<String, String>,
    /// Counts from now; 0 means the longest that the server allows.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub lifetime: Option<i64>,
    /// Instead adds to a lifetime that there is.
    #[serde(skip_serializing_if = "is_default")]
    pub extend: i64,
    #[serde(skip_serializing_if = "is_default")]
    pub on_expiry: Expiry,
    /// Replaces the one that it has, if any.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub suspension: Option<Suspension>,
    /// Replaces its files and memory with a snapshot's, or if empty does as `discard`. It fails
    /// with `conflict` unless the sandbox is stopped, or paused on disk.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub restore: Option<String>,
}

/// Describes one of the server's sandboxes.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct NamedSandbox {
    pub id: String,
    #[serde(skip_serializing_if = "is_default")]
    pub name: String,
    #[serde(skip_serializing_if = "is_default")]
    pub running: bool,
    /// Set along with `running`.
    #[serde(skip_serializing_if = "is_default")]
    pub paused: bool,
    /// Says that it pauses to disk, and gives its processes to forks and snapshots.
    #[serde(skip_serializing_if = "is_default")]
    pub saves_memory: bool,
    /// Says why it lacks memory that it would have had.
    #[serde(skip_serializing_if = "is_default")]
    pub hint: String,
    #[serde(skip_serializing_if = "is_default")]
    pub template: String,
    pub isolation: String,
    pub workspace: String,
    /// The name by which its image was asked for.
    #[serde(skip_serializing_if = "is_default")]
    pub image: String,
    /// The one that it was made from, until that is deleted.
    #[serde(skip_serializing_if = "is_default")]
    pub snapshot: String,
    #[serde(skip_serializing_if = "is_default", deserialize_with = "null_as_default")]
    pub labels: BTreeMap<String, String>,
    pub limits: Resources,
    pub network: Network,
    #[serde(skip_serializing_if = "is_default")]
    pub idle_stop: i64,
    pub created_at: i64,
    /// When it last woke, if it is running.
    #[serde(skip_serializing_if = "is_default")]
    pub started_at: i64,
    #[serde(skip_serializing_if = "is_default")]
    pub expires_at: i64,
    #[serde(skip_serializing_if = "is_default")]
    pub on_expiry: Expiry,
    /// Set while its `suspension` is in force.
    #[serde(skip_serializing_if = "is_default")]
    pub suspended_at: i64,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub suspension: Option<Suspension>,
}

/// A list of sandboxes.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct NamedSandboxes {
    #[serde(deserialize_with = "null_as_default")]
    pub sandboxes: Vec<NamedSandbox>,
}

/// Names a snapshot, by its id or name.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct SnapshotArgs {
    pub snapshot: String,
}

/// Describes a snapshot to take. Its name and labels are as a sandbox's.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct NewSnapshot {
    pub sandbox: String,
    #[serde(skip_serializing_if = "is_default")]
    pub name: String,
    #[serde(skip_serializing_if = "is_default", deserialize_with = "null_as_default")]
    pub labels: BTreeMap<String, String>,
    /// Has it deleted after so long; 0 means never.
    #[serde(skip_serializing_if = "is_default")]
    pub lifetime: i64,
    /// Gives sandboxes that are made of it the variables that this one was created with, below
    /// their own. An export has none.
    #[serde(skip_serializing_if = "is_default")]
    pub keep_env: bool,
    /// As in `NewSandbox`.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub memory: Option<bool>,
}

/// Describes a snapshot.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Snapshot {
    pub id: String,
    #[serde(skip_serializing_if = "is_default")]
    pub name: String,
    /// The id of the one that it was taken of.
    #[serde(skip_serializing_if = "is_default")]
    pub sandbox: String,
    pub workspace: String,
    /// Says that it has the sandbox's processes too.
    #[serde(skip_serializing_if = "is_default")]
    pub memory: bool,
    /// Counts the bytes that it has beyond the snapshot that its sandbox was made from.
    pub size: i64,
    #[serde(skip_serializing_if = "is_default", deserialize_with = "null_as_default")]
    pub labels: BTreeMap<String, String>,
    pub created_at: i64,
    #[serde(skip_serializing_if = "is_default")]
    pub expires_at: i64,
}

/// A list of snapshots.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Snapshots {
    #[serde(deserialize_with = "null_as_default")]
    pub snapshots: Vec<Snapshot>,
}

/// Says which client is to be told of the server.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct ServerArgs {
    /// `Request`.`base_url`.
    #[serde(skip_serializing_if = "is_default")]
    pub base_url: String,
}

/// Describes the server.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Server {
    /// Has their names. A caller who is confined to one sandbox gets none.
    #[serde(skip_serializing_if = "is_default", deserialize_with = "null_as_default")]
    pub templates: Vec<String>,
    /// The DOMAIN of `PortAccess` for that client, with a port if it needs one. It is empty if
    /// there is none.
    #[serde(skip_serializing_if = "is_default")]
    pub port_domain: String,
    /// The cores, memory and disk that all sandboxes share.
    pub machine: Resources,
}

/// What a sandbox used at one time.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Sample {
    pub at: i64,
    /// The cores that were busy, on average since the sample before.
    pub cpu: f64,
    /// Bytes, without `cache`. `cache` is 0 unless the sandbox has a cgroup.
    pub memory: i64,
    pub cache: i64,
    /// The bytes that the sandbox has written over its image and snapshot.
    pub disk: i64,
}

/// A list of samples.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Samples {
    #[serde(deserialize_with = "null_as_default")]
    pub samples: Vec<Sample>,
}

/// Names a user.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct UserArgs {
    /// A name or a number, with ":GROUP" if that is not the user's own. Empty stands for the
    /// sandbox's user.
    #[serde(skip_serializing_if = "is_default")]
    pub user: String,
}

/// Describes a user. The ids are 0 in a sandbox without an image.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Account {
    pub name: String,
    pub home: String,
    pub uid: i64,
    pub gid: i64,
}

impl Code {
    /// The status that tells a client of a failure with this code.
    pub fn http_status(&self) -> i64 {
        match self {
            Code::Invalid => 400,
            Code::Unsupported => 501,
            Code::Denied => 403,
            Code::BadHandle => 409,
            Code::NotFound => 404,
            Code::Conflict => 409,
            Code::Closed => 409,
            Code::Limit => 429,
            Code::Timeout => 504,
            Code::Cancelled => 499,
            Code::Unavailable => 503,
            Code::Io => 500,
            Code::Unknown(_) => 500,
        }
    }
}

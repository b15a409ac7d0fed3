// Generated from abi/*.go by "go test ./abi -update". DO NOT EDIT.

//! The ABI's operations. Each is a constant here, and a method of [`Task`].

use crate::abi::*;
use crate::{Op, Operation, Task};

/// Ends the task and closes what it owns.
pub const TASK_DONE: Op<Empty, Empty> = Op::new("task.done");

/// Keeps the task's waits going when its client disconnects. Without it they fail with `cancelled`.
pub const TASK_DETACH: Op<Empty, Empty> = Op::new("task.detach");

/// Writes a line to the server's log under the plugin's name.
pub const TASK_LOG: Op<LogLine, Empty> = Op::new("task.log");

/// Closes a handle and all that it owns. It kills processes, frees locks and cancels
/// subscriptions, and completes when they are gone.
pub const HANDLE_CLOSE: Op<HandleArgs, Empty> = Op::new("handle.close");

/// Gives a handle another owner. Sessions cannot move.
pub const HANDLE_MOVE: Op<MoveArgs, Empty> = Op::new("handle.move");

/// Completes when the first of its conditions holds, or on a timeout.
pub const WAIT: Op<WaitArgs, Fired> = Op::new("wait");

/// A `wait` that belongs to no instance. It fires once, by starting a task on whichever
/// instance is current then.
pub const SUBSCRIBE: Op<SubscribeArgs, HandleArgs> = Op::new("subscribe");

/// Answers with the payload as the whole body.
pub const REPLY_SEND: Op<ReplyArgs, Empty> = Op::new("reply.send");

/// Sends the status and headers, and returns a stream for the body. The stream outlives the
/// task.
pub const REPLY_STREAM: Op<StreamArgs, HandleArgs> = Op::new("reply.stream");

/// Accepts a WebSocket and returns it as a stream. Each message from the client starts a task,
/// after the last one has ended.
pub const REPLY_WEBSOCKET: Op<WebSocketArgs, HandleArgs> = Op::new("reply.websocket");

/// Writes the payload, as one message on a WebSocket. It completes when the client has taken
/// it.
pub const STREAM_SEND: Op<SendArgs, Empty> = Op::new("stream.send");

/// Makes the host copy a log to a stream as it grows.
pub const STREAM_PIPE: Op<PipeArgs, Empty> = Op::new("stream.pipe");

/// Makes the host write a WebSocket's messages of one form to a process's stdin, in their turn,
/// instead of starting tasks. It replaces an earlier feed. A message over 4 KiB, or that finds
/// stdin full or closed, still starts a task.
pub const STREAM_FEED: Op<FeedArgs, Empty> = Op::new("stream.feed");

/// Starts a runtime. The payload is the start of its stdin.
pub const PROC_SPAWN: Op<SpawnArgs, Proc> = Op::new("proc.spawn");

/// Describes a process.
pub const PROC_STATUS: Op<HandleArgs, Proc> = Op::new("proc.status");

/// Lists the processes of an owner, oldest first. A session keeps its 64 latest, up to 512 that
/// ended in the last 10 minutes, and any whose tree still runs.
pub const PROC_LIST: Op<HandleArgs, Procs> = Op::new("proc.list");

/// Writes the payload to stdin, in the order of the calls. If the process takes nothing for too
/// long it fails with `timeout`, as do the writes behind it. At most 1,024 writes or 64 MiB may
/// wait.
pub const PROC_WRITE: Op<WriteArgs, Written> = Op::new("proc.write");

/// Changes the size of a process's terminal.
pub const PROC_RESIZE: Op<ResizeArgs, Empty> = Op::new("proc.resize");

/// Signals a process, its foreground job or its tree.
pub const PROC_SIGNAL: Op<SignalArgs, Empty> = Op::new("proc.signal");

/// Returns a mark of this moment for `SignalArgs`.`since`.
pub const PROC_MARK: Op<HandleArgs, Mark> = Op::new("proc.mark");

/// Connects to a Unix socket or a TCP port on which a process's tree listens, and waits for it
/// to appear. The process owns the returned handle.
pub const SOCK_DIAL: Op<DialArgs, HandleArgs> = Op::new("sock.dial");

/// Sends the payload as one message.
pub const SOCK_SEND: Op<SockSendArgs, Empty> = Op::new("sock.send");

/// Takes messages that have arrived, perhaps none. It fails with `closed` once the peer has
/// gone and all are taken.
pub const SOCK_RECV: Op<HandleArgs, Messages> = Op::new("sock.recv");

/// Makes an empty log for the given owner.
pub const LOG_CREATE: Op<HandleArgs, Log> = Op::new("log.create");

/// Appends the payload.
pub const LOG_APPEND: Op<HandleArgs, Log> = Op::new("log.append");

/// Describes a log.
pub const LOG_STAT: Op<HandleArgs, Log> = Op::new("log.stat");

/// Returns a range as the payload; at most 8 MiB of it.
pub const LOG_READ: Op<ReadArgs, Range> = Op::new("log.read");

/// Looks for text in a range.
pub const LOG_FIND: Op<FindArgs, Found> = Op::new("log.find");

/// Drops the bytes before an offset.
pub const LOG_TRIM: Op<TrimArgs, Empty> = Op::new("log.trim");

/// Shows a process's terminal as a person would see it now.
pub const SCREEN_RENDER: Op<HandleArgs, Screen> = Op::new("screen.render");

/// Finds a session by name, or creates it. The session is in use, and so neither expires nor is
/// evicted, until the task ends.
pub const SESSION_OPEN: Op<OpenArgs, Session> = Op::new("session.open");

/// Reads a session by its handle.
pub const SESSION_GET: Op<HandleArgs, Session> = Op::new("session.get");

/// Lists the sessions of one kind, least recently used first.
pub const SESSION_LIST: Op<KindArgs, Sessions> = Op::new("session.list");

/// Changes a session and raises its version.
pub const SESSION_UPDATE: Op<UpdateArgs, Session> = Op::new("session.update");

/// Ends a session as the limit would, so that it is lost and not forgotten. It fails with `conflict`
/// if the session would not give way.
pub const SESSION_EVICT: Op<HandleArgs, Empty> = Op::new("session.evict");

/// Drops what is kept of lost sessions, so that their names start afresh.
pub const SESSION_FORGET: Op<ForgetArgs, Forgotten> = Op::new("session.forget");

/// Returns a key's value as the payload.
pub const STORE_GET: Op<KeyArgs, Entry> = Op::new("store.get");

/// Sets a key to the payload.
pub const STORE_PUT: Op<PutArgs, Entry> = Op::new("store.put");

/// Removes a key, if it is there.
pub const STORE_DELETE: Op<KeyArgs, Empty> = Op::new("store.delete");

/// Lists the keys that start with Key, in order.
pub const STORE_LIST: Op<KeyArgs, Entries> = Op::new("store.list");

/// Waits its turn for a lock. The task owns the returned handle, and closing that frees the
/// lock.
pub const LOCK_ACQUIRE: Op<LockArgs, Lock> = Op::new("lock.acquire");

/// Shows a piece of work as running, and adds it to the sandbox's timeline. If the returned
/// handle closes before `activity.end`, the work is shown as lost.
pub const ACTIVITY_BEGIN: Op<NewActivity, HandleArgs> = Op::new("activity.begin");

/// Adds the payload to the output of an activity, after what its logs hold. The host keeps the
/// end of it.
pub const ACTIVITY_WRITE: Op<HandleArgs, Empty> = Op::new("activity.write");

/// Records how the work ended, and closes its handle. The payload is as for `activity.write`.
pub const ACTIVITY_END: Op<ActivityResult, Empty> = Op::new("activity.end");

/// Returns the body's next message in `prefixed` as the payload. It waits for the client to
/// send one.
pub const BODY_MESSAGE: Op<Empty, Message> = Op::new("body.message");

/// Moves to the next of up to 10,000 parts of a multipart form, whose content is then the body
/// that `fs.receive` takes. It fails with `invalid` if the request is no such form, and leaves
/// the body as it was.
pub const BODY_PART: Op<Empty, FormPart> = Op::new("body.part");

/// Describes a file.
pub const FS_STAT: Op<PathArgs, FileInfo> = Op::new("fs.stat");

/// Returns part of a regular file as the payload; at most 8 MiB.
pub const FS_READ: Op<FileReadArgs, FileInfo> = Op::new("fs.read");

/// Replaces a file by the payload, whole or not at all, and makes its parent folders.
pub const FS_WRITE: Op<FileWriteArgs, Empty> = Op::new("fs.write");

/// Lists a folder of up to 100,000 entries, by name.
pub const FS_LIST: Op<PathArgs, Listing> = Op::new("fs.list");

/// Makes a folder and its parents.
pub const FS_MKDIR: Op<PathArgs, Empty> = Op::new("fs.mkdir");

/// Removes a file, symlink or folder.
pub const FS_REMOVE: Op<RemoveArgs, Empty> = Op::new("fs.remove");

/// Makes a private folder for the given owner, which needs no grant and is removed when it
/// closes.
pub const FS_SCRATCH: Op<HandleArgs, Scratch> = Op::new("fs.scratch");

/// Replaces a file by the streamed body of the task's request, whole or not at all, and makes
/// its parent folders. It needs a route with a "body" or "base64" key, and works once.
pub const FS_RECEIVE: Op<PathArgs, FileInfo> = Op::new("fs.receive");

/// `fs.receive` and `fs.change` in one step: the new content never has the old owner or
/// attributes, unless the file is open for writing or has other names, and if they cannot be
/// set the old content stays.
pub const FS_RECEIVE_AS: Op<FileChange, FileInfo> = Op::new("fs.receive_as");

/// `fs.receive` for a tar archive, gzipped or not, of up to 100,000 regular files and folders,
/// whose names are relative to the path. Each file is written whole, with the archive's mode.
/// Those before a failure stay.
pub const FS_UNPACK: Op<PathArgs, Unpacked> = Op::new("fs.unpack");

/// Answers with a regular file. The host honours the client's Range and conditional headers.
pub const REPLY_FILE: Op<FileReplyArgs, Empty> = Op::new("reply.file");

/// Copies lines of a file of any size, at most 16 MiB of them, into a log that the task owns.
pub const FS_LINES: Op<LinesArgs, Lines> = Op::new("fs.lines");

/// Changes a file of up to 16 MiB, whole or not at all, and in turn with every other write. The
/// payload is the new text, which takes the file's line ends. All other bytes stay as they are.
pub const FS_EDIT: Op<EditArgs, Edited> = Op::new("fs.edit");

/// Describes up to 1,000 files in full. A symlink is described itself, and a path that names
/// nothing is left out.
pub const FS_DESCRIBE: Op<DescribeArgs, Described> = Op::new("fs.describe");

/// Renames a file, symlink or folder as rename(2) does, so it fails with EXDEV between file
/// systems.
pub const FS_RENAME: Op<RenameArgs, Empty> = Op::new("fs.rename");

/// Changes the owner or the extended attributes of a file or folder.
pub const FS_CHANGE: Op<FileChange, Empty> = Op::new("fs.change");

/// Lists what is below a folder.
pub const FS_WALK: Op<WalkArgs, Walked> = Op::new("fs.walk");

/// Finds the lines that match, in a file of up to 64 MiB or in the text files below a folder,
/// in the order of their paths.
pub const FS_GREP: Op<GrepArgs, Grepped> = Op::new("fs.grep");

/// Starts a watch on a path, which need not exist yet. A plugin may hold 96, each on up to 100,000
/// files and folders.
pub const FS_WATCH: Op<WatchArgs, Watch> = Op::new("fs.watch");

/// Returns the changes after a number.
pub const FS_CHANGES: Op<ChangesArgs, Changes> = Op::new("fs.changes");

/// Describes an image that the server has. It pulls nothing.
pub const IMAGE_GET: Op<ImageArgs, Image> = Op::new("image.get");

/// Lists the images, oldest first.
pub const IMAGE_LIST: Op<LabelArgs, Images> = Op::new("image.list");

/// Gives an image one more name, and takes that from any other image.
pub const IMAGE_NAME: Op<ImageNameArgs, Image> = Op::new("image.name");

/// Removes a name, or by an id all names of an image. Sandboxes and snapshots keep their
/// images. It also takes the name from the plugin's unfinished builds, and cancels one that has
/// no name left.
pub const IMAGE_DELETE: Op<ImageArgs, Empty> = Op::new("image.delete");

/// Returns where a client may PUT one tar archive, gzipped or not, for builds to use. The
/// server keeps 1,024 uploads, within images.max_size in all. It drops one an hour after its
/// last use, at a restart, or at a limit if a build has read it. Each offer gives a new path,
/// good for one PUT.
pub const UPLOAD_OFFER: Op<UploadArgs, Upload> = Op::new("upload.offer");

/// Begins to build the Dockerfile in the payload, and completes at once. The build outlives the
/// task, but not the server, and gets an hour unless a lifetime is set. In a cluster it fails
/// with `unsupported`.
pub const BUILD_START: Op<NewBuild, Empty> = Op::new("build.start");

/// Describes one of the latest 128 builds, with up to 100 lines of its log.
pub const BUILD_GET: Op<BuildArgs, Build> = Op::new("build.get");

/// Returns a key with which a URL admits to this plugin's routes that have "link = true", in
/// the task's sandbox and nowhere else. It goes in the query parameter "link", and is the same
/// each time until the sandbox's URLs are revoked.
pub const SANDBOX_LINK: Op<Empty, Link> = Op::new("sandbox.link");

/// Describes the task's sandbox.
pub const SANDBOX_INFO: Op<Empty, SandboxDetail> = Op::new("sandbox.info");

/// Describes one runtime. If it is missing the operation fails with `unavailable` and says what
/// to install.
pub const RUNTIME_FIND: Op<RuntimeArgs, Runtime> = Op::new("runtime.find");

/// Lists the runtimes of a family that the plugin may spawn.
pub const RUNTIME_LIST: Op<RuntimeArgs, Runtimes> = Op::new("runtime.list");

/// Describes the language with a name or alias, in any letter case. If there is none it fails
/// with `not_found` and lists the others.
pub const LANGUAGE_FIND: Op<LanguageArgs, Language> = Op::new("language.find");

/// Lists the languages that plugins serve, by name.
pub const LANGUAGE_LIST: Op<Empty, Languages> = Op::new("language.list");

/// Runs another plugin's handler with the payload as its input. Calls nest at most 8 deep.
pub const PLUGIN_CALL: Op<CallArgs, CallReply> = Op::new("plugin.call");

/// Makes a sandbox and starts it.
pub const SANDBOX_CREATE: Op<NewSandbox, NamedSandbox> = Op::new("sandbox.create");

/// Describes a sandbox, and does not wake it.
pub const SANDBOX_GET: Op<SandboxArgs, NamedSandbox> = Op::new("sandbox.get");

/// Lists the named sandboxes, oldest first.
pub const SANDBOX_LIST: Op<LabelArgs, NamedSandboxes> = Op::new("sandbox.list");

/// Changes a sandbox, and does not wake it.
pub const SANDBOX_UPDATE: Op<SandboxChange, NamedSandbox> = Op::new("sandbox.update");

/// Ends a sandbox's processes and all that plugins hold in it. Its files stay, and its next use
/// wakes it.
pub const SANDBOX_STOP: Op<SandboxArgs, NamedSandbox> = Op::new("sandbox.stop");

/// Halts a sandbox's processes and timeouts, and keeps its memory, until its next use. One that
/// is stopped or paused stays as it is.
pub const SANDBOX_PAUSE: Op<SandboxArgs, NamedSandbox> = Op::new("sandbox.pause");

/// Returns a token that admits to one sandbox, to give to its client, and does not wake it. It
/// is the same each time, until the sandbox's URLs are revoked.
pub const SANDBOX_TOKEN: Op<SandboxArgs, Token> = Op::new("sandbox.token");

/// Removes a sandbox with its files. Its snapshots stay.
pub const SANDBOX_DELETE: Op<SandboxArgs, Empty> = Op::new("sandbox.delete");

/// Moves the task into a sandbox, to which its later operations and subscriptions then belong.
/// What the task owned is closed. It fails with `invalid` while another of its operations is
/// pending. The sandbox does not stop for idleness until the task and its reply have ended.
pub const SANDBOX_ENTER: Op<EnterArgs, NamedSandbox> = Op::new("sandbox.enter");

/// Keeps the files that a sandbox has now, and its memory if that can be saved.
pub const SNAPSHOT_CREATE: Op<NewSnapshot, Snapshot> = Op::new("snapshot.create");

/// Describes a snapshot.
pub const SNAPSHOT_GET: Op<SnapshotArgs, Snapshot> = Op::new("snapshot.get");

/// Lists the snapshots, oldest first.
pub const SNAPSHOT_LIST: Op<LabelArgs, Snapshots> = Op::new("snapshot.list");

/// Removes a snapshot. Sandboxes made from it keep their files.
pub const SNAPSHOT_DELETE: Op<SnapshotArgs, Empty> = Op::new("snapshot.delete");

/// Says what the server has to offer to a sandbox.
pub const SERVER_INFO: Op<ServerArgs, Server> = Op::new("server.info");

/// Measures a sandbox if it is running, and returns its samples of up to the last hour, oldest
/// first. It does not wake it. Only the isolations "namespace" and "gvisor" can be measured.
pub const SANDBOX_USAGE: Op<SandboxArgs, Samples> = Op::new("sandbox.usage");

/// Makes the task's later file operations, scratch folders and processes those of a user, until
/// it enters another sandbox. A user that the sandbox lacks, or cannot become, fails with `invalid`.
pub const TASK_USER: Op<UserArgs, Account> = Op::new("task.user");

impl Task {
    /// Ends the task and closes what it owns.
    pub fn task_done(&self) -> Operation<Empty> {
        self.call(TASK_DONE, &Empty {})
    }

    /// Keeps the task's waits going when its client disconnects. Without it they fail with `cancelled`.
    pub fn task_detach(&self) -> Operation<Empty> {
        self.call(TASK_DETACH, &Empty {})
    }

    /// Writes a line to the server's log under the plugin's name.
    pub fn task_log(&self, args: LogLine) -> Operation<Empty> {
        self.call(TASK_LOG, &args)
    }

    /// Closes a handle and all that it owns. It kills processes, frees locks and cancels
    /// subscriptions, and completes when they are gone.
    pub fn handle_close(&self, args: HandleArgs) -> Operation<Empty> {
        self.call(HANDLE_CLOSE, &args)
    }

    /// Gives a handle another owner. Sessions cannot move.
    pub fn handle_move(&self, args: MoveArgs) -> Operation<Empty> {
        self.call(HANDLE_MOVE, &args)
    }

    /// Completes when the first of its conditions holds, or on a timeout.
    pub fn wait(&self, args: WaitArgs) -> Operation<Fired> {
        self.call(WAIT, &args)
    }

    /// A `wait` that belongs to no instance. It fires once, by starting a task on whichever
    /// instance is current then.
    pub fn subscribe(&self, args: SubscribeArgs) -> Operation<HandleArgs> {
        self.call(SUBSCRIBE, &args)
    }

    /// Answers with the payload as the whole body.
    pub fn reply_send(&self, args: ReplyArgs) -> Operation<Empty> {
        self.call(REPLY_SEND, &args)
    }

    /// Sends the status and headers, and returns a stream for the body. The stream outlives the
    /// task.
    pub fn reply_stream(&self, args: StreamArgs) -> Operation<HandleArgs> {
        self.call(REPLY_STREAM, &args)
    }

    /// Accepts a WebSocket and returns it as a stream. Each message from the client starts a task,
    /// after the last one has ended.
    pub fn reply_websocket(&self, args: WebSocketArgs) -> Operation<HandleArgs> {
        self.call(REPLY_WEBSOCKET, &args)
    }

    /// Writes the payload, as one message on a WebSocket. It completes when the client has taken
    /// it.
    pub fn stream_send(&self, args: SendArgs) -> Operation<Empty> {
        self.call(STREAM_SEND, &args)
    }

    /// Makes the host copy a log to a stream as it grows.
    pub fn stream_pipe(&self, args: PipeArgs) -> Operation<Empty> {
        self.call(STREAM_PIPE, &args)
    }

    /// Makes the host write a WebSocket's messages of one form to a process's stdin, in their turn,
    /// instead of starting tasks. It replaces an earlier feed. A message over 4 KiB, or that finds
    /// stdin full or closed, still starts a task.
    pub fn stream_feed(&self, args: FeedArgs) -> Operation<Empty> {
        self.call(STREAM_FEED, &args)
    }

    /// Starts a runtime. The payload is the start of its stdin.
    pub fn proc_spawn(&self, args: SpawnArgs) -> Operation<Proc> {
        self.call(PROC_SPAWN, &args)
    }

    /// Describes a process.
    pub fn proc_status(&self, args: HandleArgs) -> Operation<Proc> {
        self.call(PROC_STATUS, &args)
    }

    /// Lists the processes of an owner, oldest first. A session keeps its 64 latest, up to 512 that
    /// ended in the last 10 minutes, and any whose tree still runs.
    pub fn proc_list(&self, args: HandleArgs) -> Operation<Procs> {
        self.call(PROC_LIST, &args)
    }

    /// Writes the payload to stdin, in the order of the calls. If the process takes nothing for too
    /// long it fails with `timeout`, as do the writes behind it. At most 1,024 writes or 64 MiB may
    /// wait.
    pub fn proc_write(&self, args: WriteArgs) -> Operation<Written> {
        self.call(PROC_WRITE, &args)
    }

    /// Changes the size of a process's terminal.
    pub fn proc_resize(&self, args: ResizeArgs) -> Operation<Empty> {
        self.call(PROC_RESIZE, &args)
    }

    /// Signals a process, its foreground job or its tree.
    pub fn proc_signal(&self, args: SignalArgs) -> Operation<Empty> {
        self.call(PROC_SIGNAL, &args)
    }

    /// Returns a mark of this moment for `SignalArgs`.`since`.
    pub fn proc_mark(&self, args: HandleArgs) -> Operation<Mark> {
        self.call(PROC_MARK, &args)
    }

    /// Connects to a Unix socket or a TCP port on which a process's tree listens, and waits for it
    /// to appear. The process owns the returned handle.
    pub fn sock_dial(&self, args: DialArgs) -> Operation<HandleArgs> {
        self.call(SOCK_DIAL, &args)
    }

    /// Sends the payload as one message.
    pub fn sock_send(&self, args: SockSendArgs) -> Operation<Empty> {
        self.call(SOCK_SEND, &args)
    }

    /// Takes messages that have arrived, perhaps none. It fails with `closed` once the peer has
    /// gone and all are taken.
    pub fn sock_recv(&self, args: HandleArgs) -> Operation<Messages> {
        self.call(SOCK_RECV, &args)
    }

    /// Makes an empty log for the given owner.
    pub fn log_create(&self, args: HandleArgs) -> Operation<Log> {
        self.call(LOG_CREATE, &args)
    }

    /// Appends the payload.
    pub fn log_append(&self, args: HandleArgs) -> Operation<Log> {
        self.call(LOG_APPEND, &args)
    }

    /// Describes a log.
    pub fn log_stat(&self, args: HandleArgs) -> Operation<Log> {
        self.call(LOG_STAT, &args)
    }

    /// Returns a range as the payload; at most 8 MiB of it.
    pub fn log_read(&self, args: ReadArgs) -> Operation<Range> {
        self.call(LOG_READ, &args)
    }

    /// Looks for text in a range.
    pub fn log_find(&self, args: FindArgs) -> Operation<Found> {
        self.call(LOG_FIND, &args)
    }

    /// Drops the bytes before an offset.
    pub fn log_trim(&self, args: TrimArgs) -> Operation<Empty> {
        self.call(LOG_TRIM, &args)
    }

    /// Shows a process's terminal as a person would see it now.
    pub fn screen_render(&self, args: HandleArgs) -> Operation<Screen> {
        self.call(SCREEN_RENDER, &args)
    }

    /// Finds a session by name, or creates it. The session is in use, and so neither expires nor is
    /// evicted, until the task ends.
    pub fn session_open(&self, args: OpenArgs) -> Operation<Session> {
        self.call(SESSION_OPEN, &args)
    }

    /// Reads a session by its handle.
    pub fn session_get(&self, args: HandleArgs) -> Operation<Session> {
        self.call(SESSION_GET, &args)
    }

    /// Lists the sessions of one kind, least recently used first.
    pub fn session_list(&self, args: KindArgs) -> Operation<Sessions> {
        self.call(SESSION_LIST, &args)
    }

    /// Changes a session and raises its version.
    pub fn session_update(&self, args: UpdateArgs) -> Operation<Session> {
        self.call(SESSION_UPDATE, &args)
    }

    /// Ends a session as the limit would, so that it is lost and not forgotten. It fails with `conflict`
    /// if the session would not give way.
    pub fn session_evict(&self, args: HandleArgs) -> Operation<Empty> {
        self.call(SESSION_EVICT, &args)
    }

    /// Drops what is kept of lost sessions, so that their names start afresh.
    pub fn session_forget(&self, args: ForgetArgs) -> Operation<Forgotten> {
        self.call(SESSION_FORGET, &args)
    }

    /// Returns a key's value as the payload.
    pub fn store_get(&self, args: KeyArgs) -> Operation<Entry> {
        self.call(STORE_GET, &args)
    }

    /// Sets a key to the payload.
    pub fn store_put(&self, args: PutArgs) -> Operation<Entry> {
        self.call(STORE_PUT, &args)
    }

    /// Removes a key, if it is there.
    pub fn store_delete(&self, args: KeyArgs) -> Operation<Empty> {
        self.call(STORE_DELETE, &args)
    }

    /// Lists the keys that start with Key, in order.
    pub fn store_list(&self, args: KeyArgs) -> Operation<Entries> {
        self.call(STORE_LIST, &args)
    }

    /// Waits its turn for a lock. The task owns the returned handle, and closing that frees the
    /// lock.
    pub fn lock_acquire(&self, args: LockArgs) -> Operation<Lock> {
        self.call(LOCK_ACQUIRE, &args)
    }

    /// Shows a piece of work as running, and adds it to the sandbox's timeline. If the returned
    /// handle closes before `activity.end`, the work is shown as lost.
    pub fn activity_begin(&self, args: NewActivity) -> Operation<HandleArgs> {
        self.call(ACTIVITY_BEGIN, &args)
    }

    /// Adds the payload to the output of an activity, after what its logs hold. The host keeps the
    /// end of it.
    pub fn activity_write(&self, args: HandleArgs) -> Operation<Empty> {
        self.call(ACTIVITY_WRITE, &args)
    }

    /// Records how the work ended, and closes its handle. The payload is as for `activity.write`.
    pub fn activity_end(&self, args: ActivityResult) -> Operation<Empty> {
        self.call(ACTIVITY_END, &args)
    }

    /// Returns the body's next message in `prefixed` as the payload. It waits for the client to
    /// send one.
    pub fn body_message(&self) -> Operation<Message> {
        self.call(BODY_MESSAGE, &Empty {})
    }

    /// Moves to the next of up to 10,000 parts of a multipart form, whose content is then the body
    /// that `fs.receive` takes. It fails with `invalid` if the request is no such form, and leaves
    /// the body as it was.
    pub fn body_part(&self) -> Operation<FormPart> {
        self.call(BODY_PART, &Empty {})
    }

    /// Describes a file.
    pub fn fs_stat(&self, args: PathArgs) -> Operation<FileInfo> {
        self.call(FS_STAT, &args)
    }

    /// Returns part of a regular file as the payload; at most 8 MiB.
    pub fn fs_read(&self, args: FileReadArgs) -> Operation<FileInfo> {
        self.call(FS_READ, &args)
    }

    /// Replaces a file by the payload, whole or not at all, and makes its parent folders.
    pub fn fs_write(&self, args: FileWriteArgs) -> Operation<Empty> {
        self.call(FS_WRITE, &args)
    }

    /// Lists a folder of up to 100,000 entries, by name.
    pub fn fs_list(&self, args: PathArgs) -> Operation<Listing> {
        self.call(FS_LIST, &args)
    }

    /// Makes a folder and its parents.
    pub fn fs_mkdir(&self, args: PathArgs) -> Operation<Empty> {
        self.call(FS_MKDIR, &args)
    }

    /// Removes a file, symlink or folder.
    pub fn fs_remove(&self, args: RemoveArgs) -> Operation<Empty> {
        self.call(FS_REMOVE, &args)
    }

    /// Makes a private folder for the given owner, which needs no grant and is removed when it
    /// closes.
    pub fn fs_scratch(&self, args: HandleArgs) -> Operation<Scratch> {
        self.call(FS_SCRATCH, &args)
    }

    /// Replaces a file by the streamed body of the task's request, whole or not at all, and makes
    /// its parent folders. It needs a route with a "body" or "base64" key, and works once.
    pub fn fs_receive(&self, args: PathArgs) -> Operation<FileInfo> {
        self.call(FS_RECEIVE, &args)
    }

    /// `fs.receive` and `fs.change` in one step: the new content never has the old owner or
    /// attributes, unless the file is open for writing or has other names, and if they cannot be
    /// set the old content stays.
    pub fn fs_receive_as(&self, args: FileChange) -> Operation<FileInfo> {
        self.call(FS_RECEIVE_AS, &args)
    }

    /// `fs.receive` for a tar archive, gzipped or not, of up to 100,000 regular files and folders,
    /// whose names are relative to the path. Each file is written whole, with the archive's mode.
    /// Those before a failure stay.
    pub fn fs_unpack(&self, args: PathArgs) -> Operation<Unpacked> {
        self.call(FS_UNPACK, &args)
    }

    /// Answers with a regular file. The host honours the client's Range and conditional headers.
    pub fn reply_file(&self, args: FileReplyArgs) -> Operation<Empty> {
        self.call(REPLY_FILE, &args)
    }

    /// Copies lines of a file of any size, at most 16 MiB of them, into a log that the task owns.
    pub fn fs_lines(&self, args: LinesArgs) -> Operation<Lines> {
        self.call(FS_LINES, &args)
    }

    /// Changes a file of up to 16 MiB, whole or not at all, and in turn with every other write. The
    /// payload is the new text, which takes the file's line ends. All other bytes stay as they are.
    pub fn fs_edit(&self, args: EditArgs) -> Operation<Edited> {
        self.call(FS_EDIT, &args)
    }

    /// Describes up to 1,000 files in full. A symlink is described itself, and a path that names
    /// nothing is left out.
    pub fn fs_describe(&self, args: DescribeArgs) -> Operation<Described> {
        self.call(FS_DESCRIBE, &args)
    }

    /// Renames a file, symlink or folder as rename(2) does, so it fails with EXDEV between file
    /// systems.
    pub fn fs_rename(&self, args: RenameArgs) -> Operation<Empty> {
        self.call(FS_RENAME, &args)
    }

    /// Changes the owner or the extended attributes of a file or folder.
    pub fn fs_change(&self, args: FileChange) -> Operation<Empty> {
        self.call(FS_CHANGE, &args)
    }

    /// Lists what is below a folder.
    pub fn fs_walk(&self, args: WalkArgs) -> Operation<Walked> {
        self.call(FS_WALK, &args)
    }

    /// Finds the lines that match, in a file of up to 64 MiB or in the text files below a folder,
    /// in the order of their paths.
    pub fn fs_grep(&self, args: GrepArgs) -> Operation<Grepped> {
        self.call(FS_GREP, &args)
    }

    /// Starts a watch on a path, which need not exist yet. A plugin may hold 96, each on up to 100,000
    /// files and folders.
    pub fn fs_watch(&self, args: WatchArgs) -> Operation<Watch> {
        self.call(FS_WATCH, &args)
    }

    /// Returns the changes after a number.
    pub fn fs_changes(&self, args: ChangesArgs) -> Operation<Changes> {
        self.call(FS_CHANGES, &args)
    }

    /// Describes an image that the server has. It pulls nothing.
    pub fn image_get(&self, args: ImageArgs) -> Operation<Image> {
        self.call(IMAGE_GET, &args)
    }

    /// Lists the images, oldest first.
    pub fn image_list(&self, args: LabelArgs) -> Operation<Images> {
        self.call(IMAGE_LIST, &args)
    }

    /// Gives an image one more name, and takes that from any other image.
    pub fn image_name(&self, args: ImageNameArgs) -> Operation<Image> {
        self.call(IMAGE_NAME, &args)
    }

    /// Removes a name, or by an id all names of an image. Sandboxes and snapshots keep their
    /// images. It also takes the name from the plugin's unfinished builds, and cancels one that has
    /// no name left.
    pub fn image_delete(&self, args: ImageArgs) -> Operation<Empty> {
        self.call(IMAGE_DELETE, &args)
    }

    /// Returns where a client may PUT one tar archive, gzipped or not, for builds to use. The
    /// server keeps 1,024 uploads, within images.max_size in all. It drops one an hour after its
    /// last use, at a restart, or at a limit if a build has read it. Each offer gives a new path,
    /// good for one PUT.
    pub fn upload_offer(&self, args: UploadArgs) -> Operation<Upload> {
        self.call(UPLOAD_OFFER, &args)
    }

    /// Begins to build the Dockerfile in the payload, and completes at once. The build outlives the
    /// task, but not the server, and gets an hour unless a lifetime is set. In a cluster it fails
    /// with `unsupported`.
    pub fn build_start(&self, args: NewBuild) -> Operation<Empty> {
        self.call(BUILD_START, &args)
    }

    /// Describes one of the latest 128 builds, with up to 100 lines of its log.
    pub fn build_get(&self, args: BuildArgs) -> Operation<Build> {
        self.call(BUILD_GET, &args)
    }

    /// Returns a key with which a URL admits to this plugin's routes that have "link = true", in
    /// the task's sandbox and nowhere else. It goes in the query parameter "link", and is the same
    /// each time until the sandbox's URLs are revoked.
    pub fn sandbox_link(&self) -> Operation<Link> {
        self.call(SANDBOX_LINK, &Empty {})
    }

    /// Describes the task's sandbox.
    pub fn sandbox_info(&self) -> Operation<SandboxDetail> {
        self.call(SANDBOX_INFO, &Empty {})
    }

    /// Describes one runtime. If it is missing the operation fails with `unavailable` and says what
    /// to install.
    pub fn runtime_find(&self, args: RuntimeArgs) -> Operation<Runtime> {
        self.call(RUNTIME_FIND, &args)
    }

    /// Lists the runtimes of a family that the plugin may spawn.
    pub fn runtime_list(&self, args: RuntimeArgs) -> Operation<Runtimes> {
        self.call(RUNTIME_LIST, &args)
    }

    /// Describes the language with a name or alias, in any letter case. If there is none it fails
    /// with `not_found` and lists the others.
    pub fn language_find(&self, args: LanguageArgs) -> Operation<Language> {
        self.call(LANGUAGE_FIND, &args)
    }

    /// Lists the languages that plugins serve, by name.
    pub fn language_list(&self) -> Operation<Languages> {
        self.call(LANGUAGE_LIST, &Empty {})
    }

    /// Runs another plugin's handler with the payload as its input. Calls nest at most 8 deep.
    pub fn plugin_call(&self, args: CallArgs) -> Operation<CallReply> {
        self.call(PLUGIN_CALL, &args)
    }

    /// Makes a sandbox and starts it.
    pub fn sandbox_create(&self, args: NewSandbox) -> Operation<NamedSandbox> {
        self.call(SANDBOX_CREATE, &args)
    }

    /// Describes a sandbox, and does not wake it.
    pub fn sandbox_get(&self, args: SandboxArgs) -> Operation<NamedSandbox> {
        self.call(SANDBOX_GET, &args)
    }

    /// Lists the named sandboxes, oldest first.
    pub fn sandbox_list(&self, args: LabelArgs) -> Operation<NamedSandboxes> {
        self.call(SANDBOX_LIST, &args)
    }

    /// Changes a sandbox, and does not wake it.
    pub fn sandbox_update(&self, args: SandboxChange) -> Operation<NamedSandbox> {
        self.call(SANDBOX_UPDATE, &args)
    }

    /// Ends a sandbox's processes and all that plugins hold in it. Its files stay, and its next use
    /// wakes it.
    pub fn sandbox_stop(&self, args: SandboxArgs) -> Operation<NamedSandbox> {
        self.call(SANDBOX_STOP, &args)
    }

    /// Halts a sandbox's processes and timeouts, and keeps its memory, until its next use. One that
    /// is stopped or paused stays as it is.
    pub fn sandbox_pause(&self, args: SandboxArgs) -> Operation<NamedSandbox> {
        self.call(SANDBOX_PAUSE, &args)
    }

    /// Returns a token that admits to one sandbox, to give to its client, and does not wake it. It
    /// is the same each time, until the sandbox's URLs are revoked.
    pub fn sandbox_token(&self, args: SandboxArgs) -> Operation<Token> {
        self.call(SANDBOX_TOKEN, &args)
    }

    /// Removes a sandbox with its files. Its snapshots stay.
    pub fn sandbox_delete(&self, args: SandboxArgs) -> Operation<Empty> {
        self.call(SANDBOX_DELETE, &args)
    }

    /// Moves the task into a sandbox, to which its later operations and subscriptions then belong.
    /// What the task owned is closed. It fails with `invalid` while another of its operations is
    /// pending. The sandbox does not stop for idleness until the task and its reply have ended.
    pub fn sandbox_enter(&self, args: EnterArgs) -> Operation<NamedSandbox> {
        self.call(SANDBOX_ENTER, &args)
    }

    /// Keeps the files that a sandbox has now, and its memory if that can be saved.
    pub fn snapshot_create(&self, args: NewSnapshot) -> Operation<Snapshot> {
        self.call(SNAPSHOT_CREATE, &args)
    }

    /// Describes a snapshot.
    pub fn snapshot_get(&self, args: SnapshotArgs) -> Operation<Snapshot> {
        self.call(SNAPSHOT_GET, &args)
    }

    /// Lists the snapshots, oldest first.
    pub fn snapshot_list(&self, args: LabelArgs) -> Operation<Snapshots> {
        self.call(SNAPSHOT_LIST, &args)
    }

    /// Removes a snapshot. Sandboxes made from it keep their files.
    pub fn snapshot_delete(&self, args: SnapshotArgs) -> Operation<Empty> {
        self.call(SNAPSHOT_DELETE, &args)
    }

    /// Says what the server has to offer to a sandbox.
    pub fn server_info(&self, args: ServerArgs) -> Operation<Server> {
        self.call(SERVER_INFO, &args)
    }

    /// Measures a sandbox if it is running, and returns its samples of up to the last hour, oldest
    /// first. It does not wake it. Only the isolations "namespace" and "gvisor" can be measured.
    pub fn sandbox_usage(&self, args: SandboxArgs) -> Operation<Samples> {
        self.call(SANDBOX_USAGE, &args)
    }

    /// Makes the task's later file operations, scratch folders and processes those of a user, until
    /// it enters another sandbox. A user that the sandbox lacks, or cannot become, fails with `invalid`.
    pub fn task_user(&self, args: UserArgs) -> Operation<Account> {
        self.call(TASK_USER, &args)
    }
}

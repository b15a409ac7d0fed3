//! A Sandhost executor that runs Perl.

mod host;

use serde::Deserialize;
use serde_json::{json, Value};

use host::{Error, Task};

/// The input of the route, and of the language.
#[derive(Deserialize)]
struct Request {
    code: String,
    timeout: u32,
    #[serde(default)]
    cwd: String,
    #[serde(default)]
    stateful: bool,
}

#[derive(Deserialize)]
struct Fired {
    proc: Proc,
}

/// The host leaves out fields that are zero, hence the defaults.
#[derive(Default, Deserialize)]
#[serde(default)]
struct Proc {
    handle: String,
    exit_code: i32,
    timed_out: bool,
    stdout: Log,
    stderr: Log,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct Log {
    handle: String,
    end: u64,
}

async fn handle(task: Task, handler: &str, input: &[u8]) -> Result<(), Error> {
    match handler {
        "execute" => {
            let request = serde_json::from_slice(input).map_err(|e| Error::new("invalid", e))?;
            execute(task, request).await
        }
        _ => Err(Error::new(
            "unsupported",
            format!("the module has no handler {handler:?}"),
        )),
    }
}

async fn execute(task: Task, request: Request) -> Result<(), Error> {
    if request.stateful {
        return Err(Error::new(
            "invalid",
            "perl keeps no sessions; leave out stateful and session_id",
        ));
    }
    // Perl reads its program from stdin, which is the payload.
    let millis = u64::from(request.timeout) * 1000;
    let spawn = json!({"runtime": "perl", "dir": request.cwd, "timeout": millis});
    let (started, _): (Proc, _) = task
        .call("proc.spawn", spawn, request.code.as_bytes())
        .await?;
    let exit = json!({"for": [{"when": "exit", "handle": started.handle}]});
    let (Fired { proc }, _) = task.call("wait", exit, &[]).await?;

    // The output never enters the guest: the host splices it in at these marks.
    // They have more `@` in a row than the code does, so the code holds none of them.
    let mark = |name: &str| format!("{name}{}", "@".repeat(longest_run(&request.code) + 1));
    let splice = |name, log: &Log| json!({"mark": mark(name), "parts": [{"log": log.handle, "to": log.end}]});
    let mut outputs = vec![];
    let mut splices = vec![];
    let streams = [("stderr", &proc.stderr), ("stdout", &proc.stdout)];
    for (name, log) in streams.iter().rev().filter(|(_, log)| log.end > 0) {
        outputs.push(json!({"output_type": "stream", "name": name, "text": mark(name)}));
        splices.push(splice(name, log));
    }
    // Splices go in the order of their marks, and `json!` sorts keys.
    splices.extend(streams.map(|(name, log)| splice(name, log)));

    let status = match proc {
        Proc {
            timed_out: true, ..
        } => "timeout",
        Proc { exit_code: 0, .. } => "ok",
        _ => "error",
    };
    let body = json!({
        "success": true, "message": "Operation successful", "hint": null,
        "data": {
            "language": "perl", "status": status, "code": request.code, "exit_code": proc.exit_code,
            "outputs": outputs, "stderr": mark("stderr"), "stdout": mark("stdout"),
        },
    })
    .to_string();
    let args = json!({"splices": splices});
    task.call::<Value>("reply.send", args, body.as_bytes())
        .await?;
    Ok(())
}

/// Counts the most `@` that follow one another in `text`.
fn longest_run(text: &str) -> usize {
    text.split(|c| c != '@').map(str::len).max().unwrap_or(0)
}

//! A Sandhost executor that runs Perl.

use sandhost_pdk::abi::{Code, CodeRequest, CodeResult, SpawnArgs};
use sandhost_pdk::{Error, Handlers, Result, StreamOutput, Task, Text};

sandhost_pdk::plugin!(handlers);

fn handlers() -> Handlers {
    Handlers::new().route("execute", execute)
}

async fn execute(task: Task, request: CodeRequest) -> Result<CodeResult<Text, StreamOutput>> {
    if request.stateful {
        let message = "perl keeps no sessions; leave out stateful and session_id";
        return Err(Error::new(Code::Invalid, message));
    }
    let perl = SpawnArgs {
        runtime: "perl".into(),
        dir: request.cwd,
        timeout: request.timeout * 1000,
        ..Default::default()
    };
    // Perl reads its program from stdin, which is the payload.
    let started = task.proc_spawn(perl).payload(&request.code).await?;
    let ended = task.wait_for_exit(&started.handle).await?;
    let status = match (ended.timed_out, ended.exit_code) {
        (true, _) => "timeout",
        (_, 0) => "ok",
        _ => "error",
    };
    // The output never enters the plugin: a Text only names it, and the host splices it in.
    Ok(CodeResult {
        language: "perl".into(),
        status: status.into(),
        code: request.code,
        outputs: StreamOutput::of(&ended.stdout, &ended.stderr),
        stdout: Text::of(&ended.stdout),
        stderr: Text::of(&ended.stderr),
        exit_code: ended.exit_code,
        ..Default::default()
    })
}

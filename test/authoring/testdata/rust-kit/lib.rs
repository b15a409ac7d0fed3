//! Uses the parts of the Rust kit that the scaffold does not.

use sandhost_pdk::abi::{self, Empty, Handle, Verdict};
use sandhost_pdk::{Handlers, Result, Task, Text};
use serde_json::{json, Value};

sandhost_pdk::plugin!(handlers);

fn handlers() -> Handlers {
    Handlers::new()
        .route("count", count)
        .route("later", later)
        .route("forge", forge)
        .subscription("ended", ended)
        .route("panic", async |_, _: Empty| -> Result<()> {
            panic!("on purpose")
        })
        .setup("setup", |_| {
            Ok(abi::FilterSetup {
                hear: abi::Hear::Text,
                ..Default::default()
            })
        })
        .before("before", before)
        .after("after", async |_, _| Ok(Verdict::default()))
}

/// Returns its input, and a string that passed for a `Text` in this task.
async fn forge(_: Task, input: Value) -> Result<Value> {
    let text = serde_json::to_string(&Text::range(&Handle("log".into()), 0, 1))?;
    Ok(json!({"input": input, "quoted": text}))
}

async fn count(task: Task, _: Empty) -> Result<Value> {
    let open = abi::OpenArgs {
        name: "counter".into(),
        create: Some(abi::NewSession::default()),
        ..Default::default()
    };
    let session = task.session_open(open).await?;
    let (owner, key) = (session.handle, "count".to_string());
    let get = task.store_get(abi::KeyArgs {
        owner: owner.clone(),
        key: key.clone(),
    });
    let count = match get.with_payload().await {
        Ok((_, value)) => String::from_utf8(value)?.parse::<i64>()? + 1,
        Err(error) if error.code == abi::Code::NotFound => 1,
        Err(error) => return Err(error),
    };
    let put = abi::PutArgs {
        owner,
        key,
        ..Default::default()
    };
    task.store_put(put).payload(count.to_string()).await?;

    let stat = abi::PathArgs {
        path: "missing".into(),
        ..Default::default()
    };
    let missing = task.fs_stat(stat).await.err().map(|e| e.errno_name);
    let role = task.event().principal.clone().map(|who| who.role);
    Ok(json!({"count": count, "created": session.created, "role": role, "missing": missing}))
}

async fn later(task: Task, _: Empty) -> Result<()> {
    let bash = abi::SpawnArgs {
        runtime: "bash".into(),
        ..Default::default()
    };
    let process = task.proc_spawn(bash).payload("echo later").await?.handle;
    let events = abi::StreamArgs {
        headers: [("Content-Type".into(), "text/event-stream".into())].into(),
        ..Default::default()
    };
    let stream = task.reply_stream(events).await?.handle;
    let subscription = abi::SubscribeArgs {
        handler: "ended".into(),
        state: json!(stream),
        carry: vec![process.clone()],
        r#for: vec![abi::Condition {
            when: abi::When::Exit,
            handle: process,
            ..Default::default()
        }],
        ..Default::default()
    };
    task.subscribe(subscription).await.map(drop)
}

async fn ended(task: Task, handle: Handle, fired: abi::Fired) -> Result<()> {
    let stdout = Text::of(&fired.proc.unwrap_or_default().stdout);
    let data = json!({"stdout": stdout});
    task.send_event(&handle, "done", &data).await?;
    task.handle_close(abi::HandleArgs { handle }).await?;
    Ok(())
}

async fn before(task: Task, request: abi::FilterRequest) -> Result<Verdict> {
    let settings: Value = task.settings()?;
    let word = settings["word"].as_str().unwrap_or_default();
    if request.texts.iter().any(|run| run.text.contains(word)) {
        return Ok(Verdict::refuse("Rust says no"));
    }
    Ok(Verdict {
        note: "Rust saw it.".into(),
        ..Verdict::default()
    })
}

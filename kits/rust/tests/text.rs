use sandhost_pdk::abi::{Empty, Handle};
use sandhost_pdk::testing::Host;
use sandhost_pdk::{Handlers, Result, Task, Text};

/// Replies with a serialised `Text`, in quotes, which begins with the task's nonce.
async fn reveal(_: Task, _: Empty) -> Result<String> {
    let text = Text::range(&Handle("log".into()), 0, 1);
    Ok(serde_json::to_string(&text)?)
}

#[test]
fn the_same_events_give_another_nonce() {
    let first_reply = || {
        let mut host = Host::new(Handlers::new().route("reveal", reveal));
        host.call("reveal", Empty {}).data::<String>()
    };
    assert_ne!(first_reply(), first_reply());
}

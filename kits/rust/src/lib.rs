//! The Rust kit for writing Sandhost plugins.
//!
//! ```
//! use sandhost_pdk::{abi, Handlers, Result, Task, Text};
//!
//! sandhost_pdk::plugin!(handlers);
//!
//! fn handlers() -> Handlers {
//!     Handlers::new().route("execute", execute)
//! }
//!
//! async fn execute(task: Task, request: abi::CodeRequest) -> Result<Text> {
//!     let perl = abi::SpawnArgs { runtime: "perl".into(), ..Default::default() };
//!     let started = task.proc_spawn(perl).payload(request.code).await?;
//!     let ended = task.wait_for_exit(&started.handle).await?;
//!     Ok(Text::of(&ended.stdout))
//! }
//! ```
//!
//! Each operation of the ABI is a method of [`Task`], with its types in [`abi`]. While a
//! handler awaits one, the instance serves other tasks. Await nothing else: there is no
//! runtime for timers or sockets. Instances may be replaced at any time, so keep what must
//! last in a session or the store, never in a static.
//!
//! Return errors instead of panicking. A panic ends all the tasks of its instance.

#[rustfmt::skip]
pub mod abi;
#[rustfmt::skip]
pub mod operations;
#[cfg(not(target_arch = "wasm32"))]
pub mod testing;

mod error;
#[cfg(target_arch = "wasm32")]
#[doc(hidden)]
pub mod extism;
mod handlers;
mod instance;
mod random;
mod task;
mod text;
mod wire;

pub use error::{Error, Result};
pub use handlers::Handlers;
pub use task::{Op, Operation, Task};
pub use text::{StreamOutput, Text};

/// Makes the crate a plugin. It takes the function that returns the [`Handlers`].
#[macro_export]
macro_rules! plugin {
    ($handlers:path) => {
        #[cfg(target_arch = "wasm32")]
        #[unsafe(no_mangle)]
        pub extern "C" fn sandhost_event() -> i32 {
            $crate::extism::event($handlers)
        }

        // In a native build this checks the type, and keeps the handlers from being dead code.
        const _: fn() -> $crate::Handlers = $handlers;
    };
}

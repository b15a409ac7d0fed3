#!/usr/bin/env bash
# Succeeds if the Rust on PATH can build and lint a plugin.
exec >/dev/null 2>&1
library=$(rustc --print target-libdir --target wasm32-unknown-unknown) &&
	[[ -d $library ]] && cargo clippy --version && cargo fmt --version

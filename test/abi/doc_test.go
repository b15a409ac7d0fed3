// Package abi_test holds the ABI to its promises, against the real server: a
// binary frozen at ABI 1 still works, a stock Extism PDK can write a plugin, and
// the plugins that ship pass the conformance kit.
package abi_test

package abi

import "encoding/json"

// Operations on sessions, the store and locks. A session is a named owner with
// a small record, two logs and an idle expiry. [HandleClose] ends it.
const (
	// SessionOpen finds a session by name, or creates it. The session is in
	// use, and so neither expires nor is evicted, until the task ends.
	SessionOpen Op[OpenArgs, Session] = "session.open"
	// SessionGet reads a session by its handle.
	SessionGet Op[HandleArgs, Session] = "session.get"
	// SessionList lists the sessions of one kind, least recently used first.
	SessionList Op[KindArgs, Sessions] = "session.list"
	// SessionUpdate changes a session and raises its version.
	SessionUpdate Op[UpdateArgs, Session] = "session.update"
	// SessionEvict ends a session as the limit would, so that it is lost and not
	// forgotten. It fails with [CodeConflict] if the session would not give way.
	SessionEvict Op[HandleArgs, None] = "session.evict"
	// SessionForget drops what is kept of lost sessions, so that their names start afresh.
	SessionForget Op[ForgetArgs, Forgotten] = "session.forget"

	// StoreGet returns a key's value as the payload.
	StoreGet Op[KeyArgs, Entry] = "store.get"
	// StorePut sets a key to the payload.
	StorePut Op[PutArgs, Entry] = "store.put"
	// StoreDelete removes a key, if it is there.
	StoreDelete Op[KeyArgs, None] = "store.delete"
	// StoreList lists the keys that start with Key, in order.
	StoreList Op[KeyArgs, Entries] = "store.list"

	// LockAcquire waits its turn for a lock. The task owns the returned
	// handle, and closing that frees the lock.
	LockAcquire Op[LockArgs, Lock] = "lock.acquire"
)

// Session describes a session.
type Session struct {
	Handle Handle `json:"handle"`
	Name   string `json:"name"`
	// Data is the plugin's record; at most 64 KiB.
	Data    json.RawMessage `json:"data,omitempty"`
	Version int64           `json:"version"`
	// Created says that this very operation made the session.
	Created     bool  `json:"created,omitempty"`
	CreatedAt   int64 `json:"created_at"`
	UsedAt      int64 `json:"used_at"`
	IdleTimeout int64 `json:"idle_timeout,omitempty"`
	Evictable   bool  `json:"evictable,omitempty"`
	// InUse says that another task or a stream is using the session.
	InUse bool `json:"in_use,omitempty"`
	// Stdout and Stderr are the session's own logs; see [Output].
	Stdout Handle `json:"stdout"`
	Stderr Handle `json:"stderr"`
	// Spawned counts the processes that the session has ever owned.
	Spawned int `json:"spawned,omitempty"`
	// Lost is set if the session took the place of a lost one of the same name,
	// until an update has [UpdateArgs.Recovered].
	Lost *Lost `json:"lost,omitempty"`
}

// MaxSaved is the size of the largest saved value of a session.
const MaxSaved = 256 << 10

// Cause says why a session was lost.
type Cause string

// The ways in which a session can end without being closed.
const (
	CauseStopped Cause = "stopped" // its sandbox or the server stopped, or its plugin was unloaded
	CauseCrashed Cause = "crashed" // the server ended without shutting down
	CauseExpired Cause = "expired" // its idle timeout passed
	CauseEvicted Cause = "evicted" // it gave way at the limit
)

// Lost describes a session that had a saved value, and ended without being closed.
type Lost struct {
	Cause Cause `json:"cause"`
	// Reason is a clause for people, such as "the sandbox was stopped".
	Reason string `json:"reason"`
	// Saved is its last saved value. It is absent if the host could not keep that.
	Saved json.RawMessage `json:"saved,omitempty"`
}

// ForgetArgs names a lost session, or without a name all of the kind.
type ForgetArgs struct {
	Kind string `json:"kind,omitempty"`
	Name string `json:"name,omitempty"`
}

// Forgotten counts the lost sessions that were dropped.
type Forgotten struct {
	Count int `json:"count"`
}

// Sessions is a list of sessions.
type Sessions struct {
	Sessions []Session `json:"sessions"`
}

// KindArgs names a kind of session. Each kind has its own names and limit, and
// the empty kind is the one that clients know.
type KindArgs struct {
	Kind string `json:"kind,omitempty"`
}

// OpenArgs names a session.
type OpenArgs struct {
	Kind string `json:"kind,omitempty"`
	// Name is at most 256 bytes. If it is empty the host makes one up.
	Name string `json:"name,omitempty"`
	// Create makes the session if there is none, instead of [CodeNotFound].
	Create *NewSession `json:"create,omitempty"`
	// Peek reads the session without using it.
	Peek bool `json:"peek,omitempty"`
}

// NewSession describes a session to create.
type NewSession struct {
	Data json.RawMessage `json:"data,omitempty"`
	// Saved is a value of at most 256 KiB that outlasts the session, unless that
	// is closed. If one of this name was lost, the new session keeps that one's
	// value instead, and has [Session.Lost].
	Saved json.RawMessage `json:"saved,omitempty"`
	// IdleTimeout closes the session after so long without use; 0 means never.
	IdleTimeout int64 `json:"idle_timeout,omitempty"`
	// WaitForWork puts off that expiry until nothing runs in the session.
	WaitForWork bool `json:"wait_for_work,omitempty"`
	// Limit is how many sessions of the kind there may be. At the limit the
	// host closes the least recently used one that is evictable, not in use
	// and has nothing running, or else fails with [CodeLimit]. An idle
	// [SpawnArgs.Resident] process does not count as running.
	Limit int `json:"limit,omitempty"`
	// LimitKey is the plugin's setting behind Limit, for that error to name.
	LimitKey  string `json:"limit_key,omitempty"`
	Evictable bool   `json:"evictable,omitempty"`
}

// UpdateArgs changes the fields that are set.
type UpdateArgs struct {
	Session Handle `json:"session"`
	// IfVersion makes the update fail with [CodeConflict] at any other version.
	IfVersion   int64           `json:"if_version,omitempty"`
	Data        json.RawMessage `json:"data,omitempty"`
	IdleTimeout *int64          `json:"idle_timeout,omitempty"`
	Evictable   *bool           `json:"evictable,omitempty"`
	// Saved replaces [NewSession.Saved].
	Saved json.RawMessage `json:"saved,omitempty"`
	// Recovered clears [Session.Lost].
	Recovered bool `json:"recovered,omitempty"`
}

// KeyArgs names a key of at most 1 KiB. Each owner has its own keys, which go
// with it; the default is [Sandbox].
type KeyArgs struct {
	Owner Handle `json:"owner,omitempty"`
	Key   string `json:"key"`
}

// PutArgs names the key to set.
type PutArgs struct {
	Owner Handle `json:"owner,omitempty"`
	Key   string `json:"key"`
	// IfVersion makes the put fail with [CodeConflict] at any other version.
	// A key that is absent has version 0.
	IfVersion *int64 `json:"if_version,omitempty"`
	// Keep puts a key of [Sandbox] on disk, where it lasts until the sandbox is deleted.
	Keep bool `json:"keep,omitempty"`
	// Inherit gives a kept key also to the sandboxes that start from this one's memory, as they get its sessions.
	Inherit bool `json:"inherit,omitempty"`
}

// Entry describes a key.
type Entry struct {
	Key     string `json:"key"`
	Version int64  `json:"version"`
}

// Entries is a list of keys.
type Entries struct {
	Entries []Entry `json:"entries"`
}

// LockArgs names a lock. Each owner has its own; the default is [Sandbox].
type LockArgs struct {
	Owner Handle `json:"owner,omitempty"`
	Name  string `json:"name,omitempty"`
	// Timeout fails the operation with [CodeTimeout]; 0 means never.
	Timeout int64 `json:"timeout,omitempty"`
	// Rescue is a handler that is started with the lock if this task ends, or is
	// lost in a crash, without having closed it or passed it on.
	Rescue string `json:"rescue,omitempty"`
	// Resume is started in place of Rescue if this task is lost because its sandbox was paused or forked.
	Resume string `json:"resume,omitempty"`
	// State is for either handler; at most 1 KiB.
	State json.RawMessage `json:"state,omitempty"`
}

// Lock is a lock that is held.
type Lock struct {
	Handle Handle `json:"handle"`
	// Version is that of its owner, if that is a session, so that one that has
	// not changed need not be read again.
	Version int64 `json:"version,omitempty"`
}

// Package ops has the operations of the plugin ABI, one file to a family, and [Table] lists them all.
//
// An operation is a function from a [broker.Call] and the ABI's arguments to the ABI's result.
// It runs while its guest waits, so whatever may take time goes to [broker.Later]. It keeps nothing:
// what lasts is a handle in the call's scope. Every check of a grant is in grants.go.
package ops

import (
	"github.com/sandhost/sandhost/abi"
	"github.com/sandhost/sandhost/host/internal/broker"
	"github.com/sandhost/sandhost/host/internal/broker/handle"
)

// Table returns all operations, for [broker.Options].
func Table() broker.Table {
	t := broker.Table{}

	// Tasks and handles: task.go
	broker.Register(t, abi.TaskDone, taskDone)
	broker.Register(t, abi.TaskDetach, taskDetach)
	broker.Register(t, abi.TaskLog, taskLog)
	broker.Register(t, abi.HandleClose, handleClose)
	broker.Register(t, abi.HandleMove, handleMove)

	// Waiting: wait.go
	broker.Register(t, abi.Wait, wait)
	broker.Register(t, abi.Subscribe, subscribe)

	// Replies and streams: reply.go
	broker.Register(t, abi.ReplySend, replySend)
	broker.Register(t, abi.ReplyStream, replyStream)
	broker.Register(t, abi.ReplyWebSocket, replyWebSocket)
	broker.Register(t, abi.StreamSend, streamSend)
	broker.Register(t, abi.StreamPipe, streamPipe)
	broker.Register(t, abi.StreamFeed, streamFeed)

	// Streamed requests: body.go
	broker.Register(t, abi.BodyMessage, bodyMessage)
	broker.Register(t, abi.BodyPart, bodyPart)

	// Sessions, the store and locks: session.go
	broker.Register(t, abi.SessionOpen, onHolder((*handle.Holder).OpenSession))
	broker.Register(t, abi.SessionGet, onHolder((*handle.Holder).GetSession))
	broker.Register(t, abi.SessionList, onHolder((*handle.Holder).ListSessions))
	broker.Register(t, abi.SessionUpdate, onHolder((*handle.Holder).UpdateSession))
	broker.Register(t, abi.SessionEvict, onHolder((*handle.Holder).EvictSession))
	broker.Register(t, abi.SessionForget, onHolder((*handle.Holder).ForgetSessions))
	broker.Register(t, abi.StoreGet, storeGet)
	broker.Register(t, abi.StorePut, storePut)
	broker.Register(t, abi.StoreDelete, onHolder((*handle.Holder).DeleteKey))
	broker.Register(t, abi.StoreList, onHolder((*handle.Holder).ListKeys))
	broker.Register(t, abi.LockAcquire, lockAcquire)

	// Processes: process.go
	broker.Register(t, abi.ProcSpawn, procSpawn)
	broker.Register(t, abi.ProcStatus, procStatus)
	broker.Register(t, abi.ProcList, procList)
	broker.Register(t, abi.ProcWrite, procWrite)
	broker.Register(t, abi.ProcResize, procResize)
	broker.Register(t, abi.ProcSignal, procSignal)
	broker.Register(t, abi.ProcMark, procMark)
	broker.Register(t, abi.ScreenRender, screenRender)

	// Activities: activity.go
	broker.Register(t, abi.ActivityBegin, activityBegin)
	broker.Register(t, abi.ActivityWrite, activityWrite)
	broker.Register(t, abi.ActivityEnd, activityEnd)

	// Sockets: socket.go
	broker.Register(t, abi.SockDial, sockDial)
	broker.Register(t, abi.SockSend, sockSend)
	broker.Register(t, abi.SockRecv, sockRecv)

	// Logs: log.go
	broker.Register(t, abi.LogCreate, logCreate)
	broker.Register(t, abi.LogAppend, logAppend)
	broker.Register(t, abi.LogStat, logStat)
	broker.Register(t, abi.LogRead, logRead)
	broker.Register(t, abi.LogFind, logFind)
	broker.Register(t, abi.LogTrim, logTrim)

	// Files: files.go and the other file*.go
	broker.Register(t, abi.FSStat, fsStat)
	broker.Register(t, abi.FSRead, fsRead)
	broker.Register(t, abi.FSWrite, fsWrite)
	broker.Register(t, abi.FSList, fsList)
	broker.Register(t, abi.FSMkdir, fsMkdir)
	broker.Register(t, abi.FSRemove, fsRemove)
	broker.Register(t, abi.FSDescribe, fsDescribe)
	broker.Register(t, abi.FSRename, fsRename)
	broker.Register(t, abi.FSChange, fsChange)
	broker.Register(t, abi.FSScratch, fsScratch)
	broker.Register(t, abi.TaskUser, taskUser)
	broker.Register(t, abi.FSReceive, fsReceive)
	broker.Register(t, abi.FSReceiveAs, fsReceiveAs)
	broker.Register(t, abi.FSUnpack, fsUnpack)
	broker.Register(t, abi.FSLines, fsLines)
	broker.Register(t, abi.FSEdit, fsEdit)
	broker.Register(t, abi.FSWalk, fsWalk)
	broker.Register(t, abi.FSGrep, fsGrep)
	broker.Register(t, abi.FSWatch, fsWatch)
	broker.Register(t, abi.FSChanges, fsChanges)
	broker.Register(t, abi.ReplyFile, replyFile)

	// Sandboxes and snapshots: fleet.go
	broker.Register(t, abi.SandboxInfo, sandboxInfo)
	broker.Register(t, abi.SandboxLink, sandboxLink)
	broker.Register(t, abi.SandboxCreate, sandboxCreate)
	broker.Register(t, abi.SandboxGet, sandboxGet)
	broker.Register(t, abi.SandboxList, sandboxList)
	broker.Register(t, abi.SandboxUpdate, sandboxUpdate)
	broker.Register(t, abi.SandboxStop, sandboxStop)
	broker.Register(t, abi.SandboxPause, sandboxPause)
	broker.Register(t, abi.SandboxToken, sandboxToken)
	broker.Register(t, abi.SandboxUsage, sandboxUsage)
	broker.Register(t, abi.ServerInfo, serverInfo)
	broker.Register(t, abi.SandboxDelete, sandboxDelete)
	broker.Register(t, abi.SandboxEnter, sandboxEnter)
	broker.Register(t, abi.SnapshotCreate, snapshotCreate)
	broker.Register(t, abi.SnapshotGet, snapshotGet)
	broker.Register(t, abi.SnapshotList, snapshotList)
	broker.Register(t, abi.SnapshotDelete, snapshotDelete)

	// Images and their builds: image.go
	registerImages(t)

	// Runtimes and languages: runtime.go
	broker.Register(t, abi.RuntimeFind, runtimeFind)
	broker.Register(t, abi.RuntimeList, runtimeList)
	broker.Register(t, abi.LanguageFind, languageFind)
	broker.Register(t, abi.LanguageList, languageList)

	// Other plugins: plugin.go
	broker.Register(t, abi.PluginCall, pluginCall)
	return t
}

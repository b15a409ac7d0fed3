package abi

// Operations on a file's content that keep its bytes out of the guest.
const (
	// FSReceive replaces a file by the streamed body of the task's request,
	// whole or not at all, and makes its parent folders. It needs a route with
	// a "body" or "base64" key, and works once.
	FSReceive Op[PathArgs, FileInfo] = "fs.receive"
	// FSReceiveAs is [FSReceive] and [FSChange] in one step: the new content never has the old owner or attributes,
	// unless the file is open for writing or has other names, and if they cannot be set the old content stays.
	FSReceiveAs Op[FileChange, FileInfo] = "fs.receive_as"
	// FSUnpack is [FSReceive] for a tar archive, gzipped or not, of up to 100,000
	// regular files and folders, whose names are relative to the path. Each file
	// is written whole, with the archive's mode. Those before a failure stay.
	FSUnpack Op[PathArgs, Unpacked] = "fs.unpack"
	// ReplyFile answers with a regular file. The host honours the client's
	// Range and conditional headers.
	ReplyFile Op[FileReplyArgs, None] = "reply.file"
	// FSLines copies lines of a file of any size, at most 16 MiB of them, into
	// a log that the task owns.
	FSLines Op[LinesArgs, Lines] = "fs.lines"
	// FSEdit changes a file of up to 16 MiB, whole or not at all, and in turn
	// with every other write. The payload is the new text, which takes the
	// file's line ends. All other bytes stay as they are.
	FSEdit Op[EditArgs, Edited] = "fs.edit"
)

// Unpacked counts an archive's members, and the bytes of its files.
type Unpacked struct {
	Members int   `json:"members"`
	Size    int64 `json:"size"`
}

// FileReplyArgs names the file to send.
type FileReplyArgs struct {
	Path string `json:"path"`
	// Headers defaults to the content type application/octet-stream.
	Headers map[string]string `json:"headers,omitempty"`
	// Unchanged breaks the reply off if the file changes, or fails with
	// [CodeConflict] if the reply has not begun.
	Unchanged bool `json:"unchanged,omitempty"`
}

// LinesArgs names the lines in [From, To). They count from 0, or if negative
// from the end.
type LinesArgs struct {
	Path string `json:"path"`
	From int64  `json:"from,omitempty"`
	// To defaults to the file's end.
	To *int64 `json:"to,omitempty"`
	// Numbered gives them as "cat -n" does, without a BOM or carriage returns.
	Numbered bool `json:"numbered,omitempty"`
}

// Lines holds lines of a file, with their line ends.
type Lines struct {
	Log Log `json:"log"`
	// Seen counts the lines up to To, or all of a file that ends before it.
	Seen int64 `json:"seen"`
	// Binary says that they hold a NUL, and Malformed that they are not UTF-8.
	Binary    bool `json:"binary,omitempty"`
	Malformed bool `json:"malformed,omitempty"`
}

// EditKind says what an edit does.
type EditKind string

// The kinds of edit.
const (
	EditOnly    EditKind = "only"    // replace Old, unless it occurs more than once
	EditFirst   EditKind = "first"   // replace the first Old
	EditLast    EditKind = "last"    // replace the last Old
	EditAll     EditKind = "all"     // replace every Old
	EditInsert  EditKind = "insert"  // add whole lines after the first Line lines
	EditRestore EditKind = "restore" // make the file what Log holds
)

// EditArgs describes an edit.
type EditArgs struct {
	Path string   `json:"path"`
	Kind EditKind `json:"kind"`
	// Old is the text to replace. Its "\n" also matches "\r\n". If it has a
	// "\r" of its own, it and the new text are taken exactly as they are.
	Old  string `json:"old,omitempty"`
	Line int64  `json:"line,omitempty"`
	Log  Handle `json:"log,omitempty"`
	// IfDigest makes the edit fail with [CodeConflict] on any other content.
	IfDigest string `json:"if_digest,omitempty"`
	// Keep asks for the content before and after, as logs that the task owns.
	Keep bool `json:"keep,omitempty"`
}

// Edited says what an edit did.
type Edited struct {
	// Count is the number of places changed; with 0 the file was not touched.
	Count int `json:"count"`
	// Lines holds the lines, from 0, of the first 20 such places, or of the
	// occurrences among which [EditOnly] would not choose.
	Lines []int64 `json:"lines,omitempty"`
	// Digest is the SHA-256 of the content afterwards, in hex.
	Digest string `json:"digest"`
	Before *Log   `json:"before,omitempty"`
	After  *Log   `json:"after,omitempty"`
}

package main

import (
	"bytes"
	"encoding/json"
	"strconv"

	"github.com/sandhost/sandhost/abi"
	"github.com/sandhost/sandhost/abi/pdk"
)

// maxUnsent is the most that is recovered of each stream.
const maxUnsent = 1 << 20

// journal follows the files in which python/journal.py keeps a cell's prints.
// Each field is the offset up to which the kernel's messages have brought them.
type journal struct{ stdout, stderr int64 }

func (j *journal) offset(name string) *int64 {
	if name == stderr {
		return &j.stderr
	}
	return &j.stdout
}

func (j *journal) follow(t *pdk.Task, m message) {
	const headSize = 64
	if m.kind != "stream" {
		return
	}
	head := m.content.head(t, headSize)
	digits, _, _ := bytes.Cut(afterKey(head, "journal_end"), []byte{','})
	if end, err := strconv.ParseInt(string(digits), 10, 64); err == nil {
		*j.offset(stringMember(head, "name")) = end
	}
}

// recoverPrints adds what the cell printed and its kernel did not live to send.
func (c *cell) recoverPrints() {
	for _, name := range []string{stdout, stderr} {
		args := abi.FileReadArgs{Path: c.kernel.Folder + "/" + name, Offset: *c.journal.offset(name), Length: maxUnsent}
		info, text, err := pdk.Exchange(c.task, abi.FSRead, args, nil)
		if err != nil || len(text) == 0 {
			continue // only ipykernel keeps a journal
		}
		// A collector decodes a message of up to maxDecoded, and JSON can be six times its text.
		const pieceSize = maxDecoded / 8
		for runes := []rune(string(bytes.ToValidUTF8(text, []byte("\uFFFD")))); len(runes) > 0; {
			count := min(len(runes), pieceSize)
			data, _ := json.Marshal(map[string]string{"name": name, "text": string(runes[:count])}) // strings always encode
			c.own.add(message{kind: "stream", content: content{Frame: abi.Frame{Size: len(data)}, Data: data}})
			runes = runes[count:]
		}
		if rest := info.Size - args.Offset - int64(len(text)); rest > 0 {
			c.own.omit(int(rest))
		}
	}
}

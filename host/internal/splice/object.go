package splice

import (
	"bytes"
	"encoding/json"

	vectored "github.com/segmentio/encoding/json"

	"github.com/sandhost/sandhost/host/internal/bytelog"
)

// maxNesting is the depth at which encoding/json gives up.
const maxNesting = 10_000

// objectCache holds the range that was parsed last, since a reply tends to take
// several members of one object in a row.
type objectCache struct {
	log      *bytelog.Log
	from, to int64
	parsed   map[string]json.RawMessage
}

func (c *objectCache) members(log *bytelog.Log, from, to int64) map[string]json.RawMessage {
	if c.log != log || c.from != from || c.to != to {
		data, _ := log.Read(from, to)
		*c = objectCache{log, from, to, membersOf(data)}
	}
	return c.parsed
}

// membersOf returns nothing for what is no valid JSON object.
func membersOf(data []byte) (members map[string]json.RawMessage) {
	var rest []byte
	var err error
	// A large object is mostly a few long strings, such as an image, which this parser
	// passes at the speed of memory. But it has no limit on depth.
	if bytes.Count(data, []byte("["))+bytes.Count(data, []byte("{")) <= maxNesting {
		rest, err = vectored.Parse(data, &members, vectored.DontCopyRawMessage)
	} else {
		err = json.Unmarshal(data, &members)
	}
	if err != nil || len(rest) > 0 {
		return nil
	}
	return members
}

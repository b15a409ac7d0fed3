package rules

import (
	"bytes"
	"encoding/binary"
	"errors"
	"io"

	"github.com/sandhost/sandhost/abi"
)

// PrefixSize is the length of what goes before a message in [abi.FramingPrefixed].
const PrefixSize = 5

// ErrLongMessage refuses a message over [abi.MaxPrefixed].
var ErrLongMessage = abi.Errorf(abi.CodeLimit, "a length-prefixed message may have at most %d bytes", abi.MaxPrefixed)

// AppendPrefix appends what goes before a message of that size.
func AppendPrefix(to []byte, flags, size int) []byte {
	return binary.BigEndian.AppendUint32(append(to, byte(flags)), uint32(size))
}

// ReadPrefixed reads one message in [abi.FramingPrefixed], and nothing beyond it.
func ReadPrefixed(r io.Reader) (abi.Message, []byte, error) {
	var prefix [PrefixSize]byte
	var data bytes.Buffer // it grows with what arrives, not with what is announced
	_, err := io.ReadFull(r, prefix[:])
	if errors.Is(err, io.EOF) {
		return abi.Message{End: true}, nil, nil
	} else if size := binary.BigEndian.Uint32(prefix[1:]); err == nil && size > abi.MaxPrefixed {
		err = ErrLongMessage
	} else if err == nil {
		_, err = io.CopyN(&data, r, int64(size))
	}
	if errors.Is(err, io.EOF) || errors.Is(err, io.ErrUnexpectedEOF) {
		err = abi.Errorf(abi.CodeInvalid, "the body ends inside a length-prefixed message")
	}
	if err != nil {
		return abi.Message{}, nil, err
	}
	return abi.Message{Flags: int(prefix[0])}, data.Bytes(), nil
}

// CheckStream fails for a stream that cannot be opened as args says.
func CheckStream(args abi.StreamArgs) error {
	const maxText, minQuiet = 4 << 10, 100
	if args.Framing != abi.FramingNone && args.Framing != abi.FramingPrefixed {
		return abi.Errorf(abi.CodeUnsupported, "there is no framing %.64q", args.Framing)
	} else if k := args.KeepAlive; k != nil && (len(k.Text) > maxText || k.After < minQuiet) {
		return abi.Errorf(abi.CodeInvalid, "a keep-alive has at most %d bytes, after at least %d ms", maxText, minQuiet)
	}
	return nil
}

// CheckFlags fails for flags that a message in a framing cannot have.
func CheckFlags(framing abi.Framing, flags int) error {
	if flags < 0 || flags > 255 || flags != 0 && framing != abi.FramingPrefixed {
		return abi.Errorf(abi.CodeInvalid, "flags are from 0 to 255, and need a stream whose framing is %q", abi.FramingPrefixed)
	}
	return nil
}

package fleetapi

import (
	"encoding/base64"
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"slices"

	"github.com/sandhost/sandhost/host/internal/fleet"
	"github.com/sandhost/sandhost/host/internal/manifest"
)

func badField(field string, err error) error {
	return manifest.BadValue(err.Error(), field)
}

// decode reads checked input one field at a time, so that a size or duration
// that makes no sense is reported under its name.
func decode(input []byte, into any) error {
	var fields map[string]json.RawMessage
	if err := json.Unmarshal(input, &fields); err != nil {
		return err
	}
	for _, name := range slices.Sorted(maps.Keys(fields)) {
		one, _ := json.Marshal(map[string]json.RawMessage{name: fields[name]}) // it has just been parsed
		if err := json.Unmarshal(one, into); err != nil {
			if wrong, ok := errors.AsType[*json.UnmarshalTypeError](err); ok {
				err = fmt.Errorf("%s is out of range, or of the wrong kind", wrong.Value)
			}
			return badField(name, err)
		}
	}
	return nil
}

func decodeRequest(input []byte) (fleet.Request, error) {
	var in struct {
		fleet.Request
		Files fileList `json:"files"`
	}
	err := decode(input, &in)
	in.Request.Files = in.Files
	return in.Request, err
}

// fileList is text by path, or a list of files.
type fileList []fleet.File

func (l *fileList) UnmarshalJSON(data []byte) error {
	var texts map[string]string
	if json.Unmarshal(data, &texts) == nil {
		for _, name := range slices.Sorted(maps.Keys(texts)) {
			*l = append(*l, fleet.File{Path: name, Content: []byte(texts[name])})
		}
		return nil
	}
	var entries []struct {
		Path, Content, Encoding string
		Executable              bool
	}
	if err := json.Unmarshal(data, &entries); err != nil {
		return err
	}
	for _, entry := range entries {
		file := fleet.File{Path: entry.Path, Content: []byte(entry.Content)}
		if entry.Executable {
			file.Mode = 0o755
		}
		switch entry.Encoding {
		case "", "utf-8":
		case "base64":
			var err error
			if file.Content, err = base64.StdEncoding.DecodeString(entry.Content); err != nil {
				return fmt.Errorf("the content of %.200q is not base64", entry.Path)
			}
		default:
			return fmt.Errorf(`the encoding of %.200q must be "utf-8" or "base64"`, entry.Path)
		}
		*l = append(*l, file)
	}
	return nil
}

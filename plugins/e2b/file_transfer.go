package main

import (
	"cmp"
	"mime"
	"path"
	"strings"

	"github.com/sandhost/sandhost/abi"
	"github.com/sandhost/sandhost/abi/pdk"
)

const (
	metadataHeader = "x-metadata-"
	// maxMetadataKey leaves room for the prefix in the 255 bytes of an attribute's name.
	maxMetadataKey = 255 - len(metadataPrefix)
	// maxMetadata is what fits beside a file on ext4, with room for each attribute's header.
	maxMetadata, metadataOverhead = 4000, 20
)

func init() {
	transfer("file_download", 0, download)
	transfer("file_upload", 200, upload)
}

type transferInput struct {
	Path     string `json:"path"`
	Username string `json:"username"`
}

// transfer registers a handler of /files, which runs as the request's user.
func transfer(name string, status int, handle func(*pdk.Task, account, string) (any, error)) {
	serve := func(t *pdk.Task, in transferInput) (body any, _ error) {
		who, err := filesUser(t, in.Username)
		if err == nil {
			body, err = handle(t, who, in.Path)
		}
		if errno := errnoOf(err); errno == "ENOSPC" || errno == "EDQUOT" {
			return nil, fail(507, "%v", err)
		} else if err != nil {
			return nil, fail(rpcStatuses[rpcErrorOf(err).Code], "%v", err)
		}
		return body, nil
	}
	route(name, status, serve)
}

func download(t *pdk.Task, who account, given string) (any, error) {
	name, err := who.resolve(given)
	if err != nil {
		return nil, err
	}
	err = t.ReplyFile(abi.FileReplyArgs{Path: name, Headers: map[string]string{
		"Content-Type":        "application/octet-stream",
		"Content-Disposition": mime.FormatMediaType("inline", map[string]string{"filename": path.Base(name)}),
	}})
	if abi.CodeOf(err) == abi.CodeNotFound {
		return nil, pathNotFound(name)
	} else if errnoOf(err) == "EISDIR" {
		return nil, rpcInvalid("path '%s' is a directory", name)
	}
	return nil, err
}

// uploaded describes a file that has been written.
type uploaded struct {
	Name     string            `json:"name"`
	Type     string            `json:"type"`
	Path     string            `json:"path"`
	Metadata map[string]string `json:"metadata,omitempty"`
}

// upload writes the body, or each file of a form. A signature does not cover
// a form's file names, so with a path in the query it writes only there.
func upload(t *pdk.Task, who account, given string) (any, error) {
	metadata, err := uploadMetadata(t)
	if err != nil {
		return nil, err
	}
	if kind, _, _ := mime.ParseMediaType(t.Request().Headers["content-type"]); kind != "multipart/form-data" {
		file, err := receiveFile(t, who, given, metadata)
		return []uploaded{file}, err
	}
	files := []uploaded{}
	for {
		part, err := t.NextPart()
		switch {
		case err != nil:
			return nil, err
		case part.End && len(files) == 0:
			return nil, rpcInvalid(`the form has no field "file"`)
		case part.End:
			return files, nil
		case part.Name != "file":
			continue
		case given != "" && len(files) > 0:
			return nil, rpcInvalid("the form has several files for the one path '%s'; only the first was written", files[0].Path)
		}
		file, err := receiveFile(t, who, cmp.Or(given, part.FileName), metadata)
		if err != nil {
			return nil, err
		}
		files = append(files, file)
	}
}

func uploadMetadata(t *pdk.Task) (map[string]string, error) {
	metadata, size := map[string]string{}, 0
	for header, value := range t.Request().Headers {
		key, ok := strings.CutPrefix(header, metadataHeader)
		if !ok {
			continue
		} else if key == "" || len(key) > maxMetadataKey {
			return nil, rpcInvalid("a metadata key must have 1 to %d bytes", maxMetadataKey)
		}
		metadata[key] = value
		size += len(key) + len(value) + metadataOverhead
	}
	if size > maxMetadata {
		return nil, rpcInvalid("a file's metadata may have %d bytes, with %d more for each key, and this has %d", maxMetadata, metadataOverhead, size)
	}
	return metadata, nil
}

// receiveFile writes the request's body, or its current part, and replaces the file's metadata.
func receiveFile(t *pdk.Task, who account, given string, metadata map[string]string) (uploaded, error) {
	if given == "" {
		return uploaded{}, rpcInvalid("the upload has no path")
	}
	name, err := who.resolve(given)
	if err == nil && who.Image {
		_, err = ensureFolder(t, who, path.Dir(name))
	}
	if err == nil {
		_, err = pdk.Do(t, abi.FSReceiveAs, abi.FileChange{Path: name, Owner: who.spawnAs(), Prefix: metadataPrefix, Attributes: metadata})
	}
	return uploaded{Name: path.Base(name), Type: "file", Path: name, Metadata: metadata}, err
}

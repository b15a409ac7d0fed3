package main

import (
	"cmp"
	"fmt"
	"path"
	"strings"

	"github.com/sandhost/sandhost/abi"
	"github.com/sandhost/sandhost/abi/pdk"
)

type uploadInput struct {
	// File is the name that the client gave the file, without any folder.
	File string `json:"file"`
	Path string `json:"path"`
}

func (in uploadInput) about() (string, string) { return "upload", cmp.Or(in.Path, in.File) }

type uploadResult struct {
	FilePath string `json:"file_path"`
	FileSize int64  `json:"file_size"`
	Success  bool   `json:"success"`
}

func upload(t *pdk.Task, in uploadInput) (uploadResult, error) {
	target := in.Path
	if info, _ := t.Stat(target); info.Type == abi.TypeDir || target == "" || strings.HasSuffix(target, "/") {
		if in.File == "" || in.File == "." || in.File == ".." || strings.Contains(in.File, "/") {
			return uploadResult{}, fail("invalid_path", "the file has no usable name (%q), so path must name it", in.File)
		}
		target = strings.TrimSuffix(cmp.Or(target, "."), "/") + "/" + in.File
	}
	info, err := pdk.Do(t, abi.FSReceive, abi.PathArgs{Path: target})
	return uploadResult{FilePath: shown(target, info.Path), FileSize: info.Size, Success: true}, err
}

type putInput struct {
	Path      string `json:"path"`
	Overwrite bool   `json:"overwrite"`
}

func (in putInput) about() (string, string) { return "upload", in.Path }

func put(t *pdk.Task, in putInput) (uploadResult, error) {
	if info, _ := t.Stat(in.Path); info.Type == abi.TypeDir || strings.HasSuffix(in.Path, "/") {
		return uploadResult{}, fail("invalid_target", "%q is a directory", in.Path)
	}
	info, err := pdk.Do(t, abi.FSReceiveAs, abi.FileChange{Path: in.Path, Exclusive: !in.Overwrite})
	return uploadResult{FilePath: shown(in.Path, info.Path), FileSize: info.Size, Success: true}, err
}

// shown is the path to tell a client: its own, if that is plain, else the real one.
func shown(asked, resolved string) string {
	if path.IsAbs(asked) && !strings.Contains(asked+"/", "/../") {
		return path.Clean(asked)
	}
	return resolved
}

type downloadInput struct {
	Path         string `json:"path"`
	ChangePolicy string `json:"change_policy"`
}

func download(t *pdk.Task, in downloadInput) (abi.None, error) {
	return abi.None{}, withStatus(t.ReplyFile(abi.FileReplyArgs{
		Path: in.Path, Unchanged: in.ChangePolicy == "abort",
		Headers: map[string]string{"Content-Disposition": attachment(path.Base(in.Path))},
	}))
}

// attachment names a download as RFC 6266 says: in plain ASCII, and if that loses anything, exactly too.
func attachment(name string) string {
	const longestName = 255
	name = strings.ToValidUTF8(name[:min(len(name), longestName)], "_")
	plain := strings.Map(func(r rune) rune {
		if r < ' ' || r > '~' || strings.ContainsRune(`"\%;`, r) {
			return '_'
		}
		return r
	}, name)
	header := []byte(`attachment; filename="` + plain + `"`)
	if plain == name {
		return string(header)
	}
	header = append(header, "; filename*=UTF-8''"...)
	for _, b := range []byte(name) {
		if 'a' <= b|0x20 && b|0x20 <= 'z' || '0' <= b && b <= '9' || b == '.' || b == '-' || b == '_' {
			header = append(header, b)
		} else {
			header = fmt.Appendf(header, "%%%02X", b)
		}
	}
	return string(header)
}

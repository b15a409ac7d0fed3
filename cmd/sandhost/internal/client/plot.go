package client

import (
	"encoding/base64"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"strings"
)

// maxPlots is the highest number in a plot's file name.
const maxPlots = 9999

var errNoImage = errors.New("the output has no image")

// imageTypes are in order of preference, for an output that has several.
var imageTypes = []struct {
	mediaType, extension string
	text                 bool
}{
	{"image/png", ".png", false}, {"image/jpeg", ".jpg", false}, {"image/gif", ".gif", false},
	{"image/webp", ".webp", false}, {"image/svg+xml", ".svg", true}, {"application/pdf", ".pdf", false},
}

// plotFiles names a program's images after it, and never replaces a file.
type plotFiles struct {
	dir, program string
	number       int
}

// save writes an output's image, and returns the file's path.
func (p *plotFiles) save(o output) (string, error) {
	for _, kind := range imageTypes {
		content, ok := o.content(kind.mediaType)
		if !ok {
			continue
		}
		if kind.text {
			return p.write(kind.extension, []byte(content))
		}
		image, err := base64.StdEncoding.DecodeString(content)
		if err != nil {
			return "", fmt.Errorf("the program's %s output is not base64: %w", kind.mediaType, err)
		}
		return p.write(kind.extension, image)
	}
	return "", errNoImage
}

func (p *plotFiles) write(extension string, image []byte) (string, error) {
	if err := os.MkdirAll(p.dir, 0o777); err != nil {
		return "", err
	}
	stem := filepath.Join(p.dir, strings.TrimSuffix(filepath.Base(p.program), filepath.Ext(p.program))+"-")
	for p.number < maxPlots {
		p.number++
		path := fmt.Sprint(stem, p.number, extension)
		file, err := os.OpenFile(path, os.O_WRONLY|os.O_CREATE|os.O_EXCL, 0o666)
		if errors.Is(err, fs.ErrExist) {
			continue
		} else if err != nil {
			return "", err
		}
		_, err = file.Write(image)
		return path, errors.Join(err, file.Close())
	}
	return "", fmt.Errorf("every name up to %s%d%s is taken; give --plots another folder", stem, maxPlots, extension)
}

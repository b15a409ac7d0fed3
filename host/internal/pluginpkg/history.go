package pluginpkg

import (
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"

	"github.com/google/renameio/v2"
)

const (
	historyFormat = 1
	// maxHistory is how many versions a plugin can go back.
	maxHistory = 20
)

// Entry is the keys of a [plugins.NAME] table that choose the plugin, as they are written. A bundled plugin has no path.
type Entry struct {
	Path   string `json:"path" toml:"path"`
	SHA256 string `json:"sha256" toml:"sha256"`
}

// History is what installs have done to one plugin's entry.
type History struct {
	// Written is the entry that the latest install or rollback wrote.
	Written Entry `json:"written"`
	// Earlier has the entries that installs have replaced, oldest first.
	Earlier []Entry `json:"earlier"`
}

type historyFile struct {
	Format int `json:"format"`
	History
}

// ReadHistory returns a plugin's history. That of a missing file is empty.
func ReadHistory(path string) (History, error) {
	text, err := os.ReadFile(path)
	if errors.Is(err, fs.ErrNotExist) {
		return History{}, nil
	} else if err != nil {
		return History{}, err
	}
	var h historyFile
	err = json.Unmarshal(text, &h)
	switch {
	case h.Format > historyFormat:
		return History{}, fmt.Errorf("%s has format %d, and this Sandhost reads format %d; upgrade it", path, h.Format, historyFormat)
	case err != nil || h.Format != historyFormat:
		return History{}, fmt.Errorf("%s is damaged; delete it to forget the earlier versions", path)
	}
	return h.History, nil
}

// WriteHistory replaces a history, and keeps the latest of its earlier entries.
func WriteHistory(path string, h History) error {
	h.Earlier = h.Earlier[max(0, len(h.Earlier)-maxHistory):]
	text, err := json.MarshalIndent(historyFile{historyFormat, h}, "", "  ")
	if err != nil {
		return err
	}
	return renameio.WriteFile(path, append(text, '\n'), 0o644, renameio.WithTempDir(filepath.Dir(path)))
}

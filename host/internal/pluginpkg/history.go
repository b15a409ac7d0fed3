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

type history struct {
	Format  int     `json:"format"`
	Earlier []Entry `json:"earlier"`
}

// ReadHistory returns the entries that installs have replaced, oldest first. A missing file has none.
func ReadHistory(path string) ([]Entry, error) {
	text, err := os.ReadFile(path)
	if errors.Is(err, fs.ErrNotExist) {
		return nil, nil
	} else if err != nil {
		return nil, err
	}
	var h history
	err = json.Unmarshal(text, &h)
	switch {
	case h.Format > historyFormat:
		return nil, fmt.Errorf("%s has format %d, and this Sandhost reads format %d; upgrade it", path, h.Format, historyFormat)
	case err != nil || h.Format != historyFormat:
		return nil, fmt.Errorf("%s is damaged; delete it to forget the earlier versions", path)
	}
	return h.Earlier, nil
}

// WriteHistory replaces a history with the latest of the entries.
func WriteHistory(path string, earlier []Entry) error {
	text, err := json.MarshalIndent(history{historyFormat, earlier[max(0, len(earlier)-maxHistory):]}, "", "  ")
	if err != nil {
		return err
	}
	return renameio.WriteFile(path, append(text, '\n'), 0o644, renameio.WithTempDir(filepath.Dir(path)))
}

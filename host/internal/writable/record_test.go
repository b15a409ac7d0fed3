package writable

import (
	"encoding/json"
	"errors"
	"fmt"
	"os"
	"testing"
)

// fill adds as many records of a folder as a directory holds.
func fill(t *testing.T, dir string, f Folder) {
	t.Helper()
	data, err := json.Marshal(record{recordFormat, f})
	for i := range maxRecords {
		must(t, err, os.WriteFile(fmt.Sprintf("%s/%d.json", dir, i), data, 0o600))
	}
}

func TestAFullDirectoryKeepsTheRecordOfAMovedFolder(t *testing.T) {
	top, records := t.TempDir(), t.TempDir()
	must(t, os.Mkdir(top+"/before", 0o755))
	folder := NewFolder(top+"/before", top+"/before/data")
	if folder.ID == "" {
		t.Skip("this filesystem keeps no times of birth")
	}
	must(t, Save(records, folder), os.Rename(top+"/before", top+"/after"))
	fill(t, records, Folder{Path: top + "/deleted", ID: "1@1.0"})
	must(t, Save(records, NewFolder(t.TempDir())))
	set, err := Read(records)
	found := set.Holding(top + "/after/file")
	if err != nil || len(found) != 1 || len(set.Holding(top+"/after/data/file"))+len(set.Holding(top+"/other")) > 0 {
		t.Fatalf("got %v, %v", found, err)
	}
	must(t, os.Remove(found[0].Record), trimMoved(records, 5))
	if set, err := Read(records); err != nil || len(set) != 5+1 {
		t.Errorf("%d records are left: %v", len(set), err)
	}
	fill(t, records, NewFolder(top))
	if err := Save(records, NewFolder(t.TempDir())); !errors.Is(err, ErrFull) {
		t.Errorf("got %v", err)
	}
}

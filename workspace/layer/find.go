package layer

import (
	"errors"
	"slices"
	"strings"
)

func (j *Job) find() (Result, error) {
	top, err := j.Source.open()
	if err != nil {
		return Result{}, err
	}
	c := &comparer{Job: j}
	if err = c.findIn(top); errors.Is(err, errEnough) {
		c.Truncated, err = true, nil
	}
	return c.Result, err
}

// findIn closes the folder.
func (c *comparer) findIn(f *folder) error {
	defer f.close()
	entries, err := f.kept()
	for _, e := range entries {
		overlaps := func(given string) bool {
			return strings.HasPrefix(given+"/", e.path+"/") || strings.HasPrefix(e.path, given+"/")
		}
		var sub *folder
		if len(c.Given) > 0 && !slices.ContainsFunc(c.Given, overlaps) {
			continue
		} else if !e.isDir() {
			err = c.note("added", e)
		} else if sub, err = f.enter(e); err == nil {
			err = c.findIn(sub)
		}
		if err != nil {
			break
		}
	}
	return err
}

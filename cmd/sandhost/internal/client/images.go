package client

import (
	"bufio"
	"bytes"
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net/http"
	"net/url"
	"slices"
	"strings"
	"time"
)

const (
	// progressType is a reply of lines: reports of progress, and then the envelope.
	progressType = "application/x-ndjson"
	// maxProgressLine bounds each of them.
	maxProgressLine = 64 << 20
)

// PullImage has the server pull an image.
func (f Fleet) PullImage(ctx context.Context, name string) error {
	body, _ := json.Marshal(map[string]string{"image": name}) // cannot fail
	return f.imageJob(ctx, "/v1/images/pull", nil, "application/json", bytes.NewReader(body))
}

// ImportImage sends the server an archive of images, or a tar of a system.
func (f Fleet) ImportImage(ctx context.Context, file, name string) error {
	from, closeFile, err := f.openArchive(file)
	if err != nil {
		return err
	}
	defer closeFile()
	info, err := from.Stat()
	if err != nil {
		return err
	} else if info.IsDir() {
		return fmt.Errorf("%s is a folder; send a tar of it, as in: tar -C %[1]s -c . | sandhost image import - --name NAME", file)
	}
	query := url.Values{}
	if name != "" {
		query.Set("name", name)
	}
	body := &upload{watched: (&progress{}).watch(file, from), size: info.Size()}
	err = f.imageJob(ctx, "/v1/images/import", query, "application/x-tar", body)
	return cmp.Or(body.failure(), err)
}

// ExportImage saves an image as an archive that [Fleet.ImportImage] takes.
func (f Fleet) ExportImage(ctx context.Context, name, file string) error {
	body, _ := json.Marshal(map[string]string{"image": name}) // cannot fail
	return f.saveArchive(file, func() (*http.Response, error) {
		return f.send(ctx, http.MethodPost, f.endpoint("/v1/images/export", nil), "application/json", bytes.NewReader(body))
	})
}

// upload is a request's body whose size is known, for showing how much of it has arrived.
type upload struct {
	*watched
	size int64
}

// imageJob makes a request that ends with an image. It shows the progress, and prints the image.
func (f Fleet) imageJob(ctx context.Context, route string, query url.Values, contentType string, body io.Reader) error {
	streaming := *f.Client
	streaming.accept = progressType
	response, err := streaming.send(ctx, http.MethodPost, f.endpoint(route, query), contentType, body)
	if err != nil {
		return err
	}
	defer response.Body.Close()
	display := newImageProgress(f.std.Err, f.Format == Quiet)
	if sent, ok := body.(*upload); ok {
		display.uploadSize = sent.size
	}
	last, err := f.follow(response.Body, display)
	display.finish()
	if err != nil {
		return err
	}
	var data json.RawMessage
	if _, err := f.decode(bytes.NewReader(last), &data); err != nil {
		return err
	}
	return f.print(data, &imageInfo{})
}

// follow shows the reports of a reply, and returns its envelope.
func (f Fleet) follow(reply io.Reader, display *imageProgress) ([]byte, error) {
	lines := bufio.NewScanner(reply)
	lines.Buffer(nil, maxProgressLine)
	for lines.Scan() {
		var line struct{ Progress *report }
		if json.Unmarshal(lines.Bytes(), &line) != nil || line.Progress == nil {
			return lines.Bytes(), lines.Err()
		}
		display.show(*line.Progress)
	}
	return nil, &linkError{f.base, cmp.Or(lines.Err(), io.ErrUnexpectedEOF)}
}

// ListImages lists the images that the selector picks.
func (f Fleet) ListImages(ctx context.Context, selector Selector) error {
	return f.list(ctx, "images", selector, &imageList{})
}

// GetImage describes an image.
func (f Fleet) GetImage(ctx context.Context, name string) error {
	return f.manageImage(ctx, http.MethodGet, name, &imageInfo{})
}

// DeleteImage removes a name, or by an id all names of an image.
func (f Fleet) DeleteImage(ctx context.Context, name string) error {
	return f.manageImage(ctx, http.MethodDelete, name, &confirmation{"Deleted " + name})
}

func (f Fleet) manageImage(ctx context.Context, method, name string, out view) error {
	if strings.Trim(name, ".") == "" { // that would be another path
		return errors.New("an image's name cannot be empty, or only dots")
	}
	return f.manage(ctx, method, "/v1/images/"+url.PathEscape(name), nil, nil, out)
}

// PruneImages empties the cache of builds.
func (f Fleet) PruneImages(ctx context.Context) error {
	return f.manage(ctx, http.MethodPost, "/v1/images/prune", nil, struct{}{}, &pruned{})
}

type pruned struct {
	Steps int   `json:"steps"`
	Freed int64 `json:"freed_bytes"`
}

func (pruned) ids() []string { return nil }

func (p pruned) table() string {
	return fmt.Sprintf("Removed %d cached steps, and freed %s\n", p.Steps, size(p.Freed))
}

type imageInfo struct {
	ID        string            `json:"id"`
	Names     []string          `json:"names"`
	Team      string            `json:"team"`
	Digest    string            `json:"digest"`
	Bytes     int64             `json:"bytes"`
	Layers    []string          `json:"layers"`
	Workdir   string            `json:"workdir"`
	User      string            `json:"user"`
	Labels    map[string]string `json:"labels"`
	CreatedAt time.Time         `json:"created_at"`
	// Others are the further images of an imported archive.
	Others []imageInfo `json:"others"`
}

func (i imageInfo) ids() []string {
	return append([]string{i.ID}, imageList{Images: i.Others}.ids()...)
}

func (i imageInfo) table() string {
	text := sheet(slices.Concat([][]string{
		{"ID", i.ID}, {"Names", strings.Join(i.Names, ", ")}, {"Team", i.Team}, {"Digest", i.Digest}, {"Size", size(i.Bytes)}, {"Layers", fmt.Sprint(len(i.Layers))},
		{"User", i.User}, {"Workdir", i.Workdir}, {"Stored", moment(i.CreatedAt)},
	}, labelRows(i.Labels)))
	for _, other := range i.Others {
		text += "\n" + other.table()
	}
	return text
}

type imageList struct {
	Images  []imageInfo `json:"images"`
	Bytes   int64       `json:"bytes"`
	Unnamed int64       `json:"unnamed_bytes"`
	Cache   int64       `json:"cache_bytes"`
}

func (l imageList) ids() (ids []string) {
	for _, i := range l.Images {
		ids = append(ids, i.ID)
	}
	return ids
}

func (l imageList) table() string {
	rows := [][]string{{"NAME", "ID", "SIZE", "STORED", "TEAM"}}
	for _, i := range l.Images {
		names := i.Names
		if len(names) == 0 {
			names = []string{""}
		}
		for _, name := range names {
			rows = append(rows, []string{name, fmt.Sprintf("%.12s", strings.TrimPrefix(i.ID, "sha256:")), size(i.Bytes), moment(i.CreatedAt), i.Team})
		}
	}
	text := table(withoutEmpty(rows, "TEAM"))
	if l.Bytes > 0 {
		text += fmt.Sprintf("\nThe store takes %s.\n", size(l.Bytes))
	}
	if l.Unnamed > 0 {
		text += fmt.Sprintf("%s of it has no name, and stays until the sandboxes, snapshots and builds that use it are gone.\n", size(l.Unnamed))
	}
	if l.Cache > 0 {
		text += fmt.Sprintf("%s of it is the cache of builds, which \"sandhost image prune\" empties.\n", size(l.Cache))
	}
	return text
}

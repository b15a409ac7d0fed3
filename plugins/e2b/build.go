package main

// A client registers a build, uploads the files of its COPY steps, starts it, and polls its status.
// The host runs the build and keeps its log. The rest is a [buildRecord] in the default sandbox's store.

import (
	"cmp"
	"regexp"
	"slices"
	"strconv"
	"strings"

	"github.com/sandhost/sandhost/abi"
	"github.com/sandhost/sandhost/abi/pdk"
)

// The states of a build.
const (
	buildWaiting = "waiting"
	buildRunning = "building"
	buildReady   = "ready"
	buildFailed  = "error"
)

const (
	buildKeys   = "build/"
	buildFormat = 1
	// maxBuildRecords bounds the records. The oldest are dropped.
	maxBuildRecords = 512
)

var (
	templateNamePattern = regexp.MustCompile(`^[a-z0-9]+(([./]|__?|-+)[a-z0-9]+)*$`)
	// dockerfileLine starts the host's errors. The client has never seen that Dockerfile.
	dockerfileLine = regexp.MustCompile(`^Dockerfile line \d+: `)
)

func init() {
	route("register_build", 202, registerBuild)
	route("offer_upload", 201, func(t *pdk.Task, in buildInput) (any, error) {
		offer, err := pdk.Do(t, abi.UploadOffer, abi.UploadArgs{Name: in.Hash})
		return map[string]any{"present": offer.Present, "url": t.Request().BaseURL + offer.Path}, err
	})
	route("start_build", 202, startBuild)
	route("build_status", 200, buildStatus)
	route("list_builds", 0, listBuilds)
}

type buildRecord struct {
	Format    int      `json:"format"`
	ID        string   `json:"id"`
	Template  string   `json:"template"`
	Tags      []string `json:"tags"`
	CPUs      int64    `json:"cpus"`
	MemoryMB  int64    `json:"memory_mb"`
	CreatedAt int64    `json:"created_at"`
	// Status is [buildRunning] until a request has seen the build end.
	Status  string `json:"status"`
	EndedAt int64  `json:"ended_at,omitempty"`
	// Error and Step say why and where it failed.
	Error string `json:"error,omitempty"`
	Step  string `json:"step,omitempty"`
	// Starts is [buildPlan.starts].
	Starts []int `json:"starts,omitempty"`
}

type buildInput struct {
	Template string `json:"id"`
	Build    string `json:"build"`
	Hash     string `json:"hash"`
	Offset   int    `json:"logsOffset"`
}

func registerBuild(t *pdk.Task, in struct {
	Name      string   `json:"name"`
	Alias     string   `json:"alias"`
	Tags      []string `json:"tags"`
	CPUs      int64    `json:"cpuCount"`
	MaxCPUs   int64    `json:"maxCpuCount"`
	MemoryMB  int64    `json:"memoryMB"`
	MaxMemory int64    `json:"maxMemoryMB"`
	FreeDisk  int64    `json:"minFreeDiskMb"`
},
) (any, error) {
	server, err := describeServer(t)
	if err != nil {
		return nil, err
	}
	name, tag := splitTag(cmp.Or(in.Name, in.Alias))
	if tag != "" || len(in.Tags) == 0 {
		in.Tags = append([]string{cmp.Or(tag, defaultTag)}, slices.DeleteFunc(in.Tags, func(other string) bool { return other == tag })...)
	}
	switch {
	case !templateNamePattern.MatchString(name) || len(name) > 200:
		return nil, badRequest(`invalid name %.200q: a template's name has letters and digits, with "-", "_", "." or "/" between them`, name)
	case slices.Contains(server.Templates, name):
		return nil, badRequest("%q is a template of the server's sandbox.toml, which would hide this one; choose another name", name)
	case in.FreeDisk > 0:
		return nil, badRequest("Sandhost reserves no disk space for a sandbox; leave out minFreeDiskMb")
	}
	if err := checkTags(in.Tags); err != nil {
		return nil, err
	} else if err := checkTemplateName(t, name, in.Tags); err != nil {
		return nil, err
	}
	b := buildRecord{
		Format: buildFormat, ID: newUUID(t), Template: name, Tags: in.Tags, Status: buildWaiting, CreatedAt: t.Date().UnixMilli(),
		CPUs: max(in.CPUs, in.MaxCPUs), MemoryMB: max(in.MemoryMB, in.MaxMemory),
	}
	keys, err := pdk.Do(t, abi.StoreList, abi.KeyArgs{Key: buildKeys})
	if err == nil && len(keys.Entries) >= maxBuildRecords {
		_, err = pdk.Do(t, abi.StoreDelete, abi.KeyArgs{Key: keys.Entries[0].Key})
	}
	names := []string{name}
	return map[string]any{"templateID": name, "buildID": b.ID, "public": false, "names": names, "aliases": names, "tags": b.Tags}, cmp.Or(err, b.save(t))
}

func (b *buildRecord) save(t *pdk.Task) error {
	return putRecord(t, abi.PutArgs{Key: buildKeys + b.ID, Keep: true}, b)
}

func findBuild(t *pdk.Task, in buildInput) (*buildRecord, error) {
	b, found, err := getRecord[*buildRecord](t, "", buildKeys+in.Build)
	if name, _ := splitTag(in.Template); err == nil && (!found || b.Template != name) {
		return nil, fail(404, "build '%.100s' of template '%.200s' not found", in.Build, in.Template)
	} else if err == nil && b.Format > buildFormat {
		return nil, fail(500, "build '%.100s' was recorded by a newer version of the server", in.Build)
	}
	return b, err
}

func startBuild(t *pdk.Task, in struct {
	buildInput
	recipe
},
) (any, error) {
	b, err := findBuild(t, in.buildInput)
	if err != nil {
		return nil, err
	} else if b.Status != buildWaiting {
		return nil, badRequest("the build has been started already")
	} else if err := checkTemplateName(t, b.Template, b.Tags); err != nil { // it may have been taken during the uploads
		return nil, err
	}
	var plan *buildPlan
	step := baseStep
	from, base, err := findBase(t, in.recipe)
	if err == nil {
		plan, step, err = planBuild(in.recipe, from, base)
	}
	if err != nil { // as a failure of the build, which the SDKs trace to the caller's line
		b.Status, b.EndedAt, b.Error, b.Step = buildFailed, t.Date().UnixMilli(), err.Error(), step
		return abi.None{}, b.save(t)
	}
	args := abi.NewBuild{
		ID: b.ID, Uploads: plan.uploads, FreshFrom: plan.freshFrom, Args: map[string]string{newlineArg: "\n"},
		Labels: map[string]string{
			buildLabel: b.ID, templateLabel: b.Template, cpuLabel: strconv.FormatInt(b.CPUs, 10), memoryLabel: strconv.FormatInt(b.MemoryMB, 10),
		},
	}
	for _, tag := range b.Tags {
		args.Names = append(args.Names, imageName(b.Template, tag))
	}
	if _, _, err := pdk.Exchange(t, abi.BuildStart, args, []byte(plan.text.String())); err != nil {
		return nil, err
	}
	b.Status, b.Starts = buildRunning, plan.starts
	return abi.None{}, b.save(t)
}

// refresh brings the record up to date, and returns the build's log from a line on.
func (b *buildRecord) refresh(t *pdk.Task, from int) ([]abi.BuildLine, error) {
	build, err := pdk.Do(t, abi.BuildGet, abi.BuildArgs{ID: b.ID, From: from})
	forgotten := abi.CodeOf(err) == abi.CodeNotFound
	switch {
	case err != nil && !forgotten:
		return nil, err
	case b.Status != buildRunning, err == nil && build.EndedAt == 0:
		return build.Log, nil
	case forgotten:
		img, err := findImage(t, b.Template+":"+b.ID)
		if build.EndedAt = img.CreatedAt; err != nil {
			build.EndedAt, build.Error = t.Date().UnixMilli(), "the build's result is lost, as the server has restarted or has run many builds since"
		}
	}
	if b.Status, b.EndedAt = buildReady, build.EndedAt; build.Error != "" {
		b.Status, b.Error, b.Step = buildFailed, dockerfileLine.ReplaceAllString(build.Error, ""), stepAt(b.Starts, build.Line)
	}
	return build.Log, b.save(t)
}

func buildStatus(t *pdk.Task, in buildInput) (any, error) {
	b, err := findBuild(t, in)
	if err != nil {
		return nil, err
	}
	log, err := b.refresh(t, in.Offset)
	texts, entries := []string{}, []map[string]string{}
	for _, line := range log {
		texts = append(texts, line.Text)
		entries = append(entries, map[string]string{"timestamp": isoTime(line.At), "level": "info", "message": line.Text})
	}
	view := map[string]any{"templateID": b.Template, "buildID": b.ID, "status": b.Status, "logs": texts, "logEntries": entries}
	if b.Status == buildFailed {
		view["reason"] = map[string]any{"message": b.Error, "step": b.Step, "logEntries": []string{}}
	}
	return view, err
}

// buildsOf returns the records of a template's builds, oldest first.
func buildsOf(t *pdk.Task, name string) (builds []*buildRecord, _ error) {
	keys, err := pdk.Do(t, abi.StoreList, abi.KeyArgs{Key: buildKeys})
	for _, entry := range keys.Entries {
		if b, found, _ := getRecord[*buildRecord](t, "", entry.Key); found && b.Template == name && b.Format <= buildFormat { // it may have been dropped meanwhile
			builds = append(builds, b)
		}
	}
	return builds, err
}

// unfinishedBuilds returns the records of a template's builds that run, or have not been started.
func unfinishedBuilds(t *pdk.Task, name string) ([]*buildRecord, error) {
	builds, err := buildsOf(t, name)
	for _, b := range builds {
		if err == nil && b.Status == buildRunning {
			_, err = b.refresh(t, 0)
		}
	}
	return slices.DeleteFunc(builds, func(b *buildRecord) bool { return b.EndedAt != 0 }), err
}

// cancelBuilds keeps a template's unfinished builds from making a tag, or with "" any tag.
// A build that has no tag left fails. It reports whether there was such a build.
func cancelBuilds(t *pdk.Task, name, tag string) (found bool, _ error) {
	builds, err := unfinishedBuilds(t, name)
	if err != nil {
		return false, err
	}
	for _, b := range builds {
		kept := []string{}
		for _, own := range b.Tags {
			if tag != "" && imageName(name, own) != imageName(name, tag) {
				kept = append(kept, own)
			} else if err := b.dropTag(t, own); err != nil {
				return found, err
			}
		}
		found = found || len(kept) < len(b.Tags)
		if b.Tags = kept; len(kept) == 0 {
			b.Status, b.EndedAt, b.Error, b.Step = buildFailed, t.Date().UnixMilli(), "the build was cancelled, as its template was deleted", baseStep
		}
		if err := b.save(t); err != nil {
			return found, err
		}
	}
	return found, nil
}

// dropTag deletes the image name that a running build is to get. The host then takes
// that name from the build too, and stops a build that has no name left.
func (b *buildRecord) dropTag(t *pdk.Task, tag string) error {
	if b.Status != buildRunning {
		return nil
	} else if err := checkImageNames(t, b.Template, []string{tag}); err != nil {
		return err
	} else if _, err := pdk.Do(t, abi.ImageDelete, abi.ImageArgs{Image: imageName(b.Template, tag)}); abi.CodeOf(err) != abi.CodeNotFound {
		return err
	}
	return nil
}

// forgetBuilds drops the records of a template's builds that succeeded.
// Those of failed ones stay, as a client may still be polling for the reason.
func forgetBuilds(t *pdk.Task, name string) error {
	builds, err := buildsOf(t, name)
	for _, b := range builds {
		if err == nil && b.Status == buildReady {
			_, err = pdk.Do(t, abi.StoreDelete, abi.KeyArgs{Key: buildKeys + b.ID})
		}
	}
	return err
}

func listBuilds(t *pdk.Task, in struct {
	pageInput
	ID       string `json:"id"`
	Statuses string `json:"statuses"`
	Tags     string `json:"tags"`
},
) (any, error) {
	name, _ := splitTag(in.ID)
	builds, err := buildsOf(t, name)
	if err != nil {
		return nil, err
	}
	images, err := builtImages(t, name)
	if err != nil && len(builds) == 0 {
		return nil, err
	}
	for _, b := range builds {
		if _, err := b.refresh(t, 0); err != nil {
			return nil, err
		} else if b.Status != buildReady {
			continue
		}
		b.Tags = []string{} // they may have moved since
		for _, img := range images {
			if img.Labels[buildLabel] == b.ID {
				b.Tags = append(b.Tags, img.tag)
			}
		}
	}
	allows := func(filter string, values ...string) bool {
		return filter == "" || slices.ContainsFunc(strings.Split(filter, ","), func(wanted string) bool { return slices.Contains(values, wanted) })
	}
	builds = slices.DeleteFunc(builds, func(b *buildRecord) bool { return !allows(in.Statuses, b.Status) || !allows(in.Tags, b.Tags...) })
	return nil, replyPage(t, in.pageInput, builds, func(b *buildRecord) string { return pageKey(b.CreatedAt, b.ID) }, (*buildRecord).view)
}

func (b *buildRecord) view() map[string]any {
	view := map[string]any{
		"buildID": b.ID, "status": b.Status, "tags": b.Tags, "cpuCount": b.CPUs, "memoryMB": b.MemoryMB,
		"createdAt": isoTime(b.CreatedAt), "updatedAt": isoTime(max(b.CreatedAt, b.EndedAt)),
	}
	if b.EndedAt != 0 {
		view["finishedAt"] = isoTime(b.EndedAt)
	}
	return view
}

package main

// A template that the SDK has built is an image with [buildLabel]. Its id is its name, and its tags are the image's.

import (
	"cmp"
	"regexp"
	"slices"
	"strconv"
	"strings"

	"github.com/sandhost/sandhost/abi"
	"github.com/sandhost/sandhost/abi/pdk"
)

// The labels of a built image.
const (
	buildLabel  = "e2b.build"
	cpuLabel    = "e2b.cpu"
	memoryLabel = "e2b.memory_mb"
	// templateLabel has the template's name. An image that is built FROM it inherits the labels, but has another name.
	templateLabel = "e2b.template"
	// E2B's defaultTag is an image's latestTag.
	defaultTag, latestTag = "default", "latest"
)

var tagPattern = regexp.MustCompile(`^[A-Za-z0-9_][A-Za-z0-9_.-]{0,127}$`)

func init() {
	route("template_alias", 200, templateAlias)
	route("list_templates", 0, listTemplates)
	route("get_template", 200, getTemplate)
	route("delete_template", 204, deleteTemplate)
	route("get_tags", 200, getTags)
	route("assign_tags", 201, assignTags)
	route("remove_tags", 204, removeTags)
	refuse("update_template", "Sandhost has no teams, so a template cannot be made public or private")
}

// splitTag divides NAME or NAME:TAG. As in E2B, a name's letter case does not count.
func splitTag(text string) (name, tag string) {
	if i := strings.LastIndex(text, ":"); i > strings.LastIndex(text, "/") {
		return strings.ToLower(text[:i]), text[i+1:]
	}
	return strings.ToLower(text), ""
}

func imageName(name, tag string) string {
	if tag == "" || tag == defaultTag {
		tag = latestTag
	}
	return name + ":" + tag
}

func checkTags(tags []string) error {
	for _, tag := range tags {
		if !tagPattern.MatchString(tag) {
			return badRequest(`invalid tag %.200q: a tag has up to 128 letters, digits, "_", "." and "-"`, tag)
		}
	}
	return nil
}

// isTemplate reports whether an image is a build of the template that NAME or NAME:TAG names.
func isTemplate(img abi.Image, text string) bool {
	name, _ := splitTag(text)
	return img.Labels[buildLabel] != "" && img.Labels[templateLabel] == name
}

// taggedImage is an image under one of its names.
type taggedImage struct {
	abi.Image
	name, tag string
}

// taggedImages lists the built templates, given [buildLabel], or with "" all images, oldest first. A name that is not "" narrows the list.
func taggedImages(t *pdk.Task, label, name string) (tagged []taggedImage, _ error) {
	list, err := pdk.Do(t, abi.ImageList, abi.LabelArgs{Label: label})
	for _, img := range list.Images {
		for _, full := range img.Names {
			if own, tag := splitTag(full); (name == "" || own == name) && (label == "" || isTemplate(img, full)) {
				if tag == latestTag {
					tag = defaultTag
				}
				tagged = append(tagged, taggedImage{img, own, tag})
			}
		}
	}
	return tagged, err
}

func noTemplate(name string) error { return fail(404, "template '%.200s' not found", name) }

// builtImages returns the images of a template, of which there is at least one.
func builtImages(t *pdk.Task, id string) ([]taggedImage, error) {
	name, _ := splitTag(id)
	images, err := taggedImages(t, buildLabel, name)
	if err == nil && (name == "" || len(images) == 0) {
		err = noTemplate(id)
	}
	return images, err
}

// findImage returns the image that NAME, NAME:TAG or NAME:BUILD stands for. It pulls nothing.
func findImage(t *pdk.Task, text string) (abi.Image, error) {
	name, tag := splitTag(text)
	img, err := pdk.Do(t, abi.ImageGet, abi.ImageArgs{Image: imageName(name, tag)})
	if abi.CodeOf(err) != abi.CodeNotFound {
		return img, err
	} else if tag != "" {
		images, _ := taggedImages(t, buildLabel, name)
		if i := slices.IndexFunc(images, func(img taggedImage) bool { return img.Labels[buildLabel] == tag }); i >= 0 {
			return images[i].Image, nil
		}
	}
	return img, noTemplate(text)
}

func labelNumber(img abi.Image, label string) int64 {
	number, _ := strconv.ParseInt(img.Labels[label], 10, 64) // 0 stands for none
	return number
}

// useBuiltTemplate gives a new sandbox the image and the size of the built template of a name, if there is one.
func useBuiltTemplate(t *pdk.Task, text string, args *abi.NewSandbox) {
	img, err := findImage(t, text)
	if err != nil || !isTemplate(img, text) {
		return
	}
	if args.Image, args.NoPull = imageName(splitTag(text)), true; !slices.Contains(img.Names, args.Image) {
		args.Image = img.ID
	}
	args.Limits.CPU = cmp.Or(args.Limits.CPU, float64(labelNumber(img, cpuLabel)))
	args.Limits.Memory = cmp.Or(args.Limits.Memory, labelNumber(img, memoryLabel)<<20)
}

type templateInput struct {
	ID string `json:"id"`
}

// templateAlias says whether a sandbox could be made of a name, under some tag.
func templateAlias(t *pdk.Task, in templateInput) (any, error) {
	server, err := describeServer(t)
	if err != nil {
		return nil, err
	}
	name, tag := splitTag(in.ID)
	images, err := taggedImages(t, "", name)
	if err != nil {
		return nil, err
	}
	snapshots, err := snapshotsNamed(t, in.ID)
	if err != nil {
		return nil, err
	}
	hasTag := func(img taggedImage) bool { return tag == "" || imageName(name, img.tag) == imageName(name, tag) }
	if slices.ContainsFunc(images, hasTag) {
		return map[string]any{"templateID": name, "public": false}, nil
	} else if len(snapshots) == 0 && !slices.Contains(server.Templates, in.ID) && !slices.Contains(defaultTemplates, in.ID) {
		return nil, noTemplate(in.ID)
	}
	return map[string]any{"templateID": in.ID, "public": false}, nil
}

// viewTemplate describes a template by its images, in a form that has the fields of each version of the API.
func viewTemplate(images []taggedImage) map[string]any {
	main := images[len(images)-1]
	builds, seen := []map[string]any{}, map[string]bool{}
	view := map[string]any{}
	for _, img := range images {
		build := map[string]any{
			"buildID": img.Labels[buildLabel], "status": buildReady, "cpuCount": labelNumber(img.Image, cpuLabel), "memoryMB": labelNumber(img.Image, memoryLabel),
			"createdAt": isoTime(img.CreatedAt), "updatedAt": isoTime(img.CreatedAt), "finishedAt": isoTime(img.CreatedAt), "envdVersion": envdVersion,
		}
		if img.tag == defaultTag {
			main, view["defaultBuild"] = img, build
		}
		if !seen[img.ID] {
			seen[img.ID], builds = true, append(builds, build)
		}
	}
	for key, value := range map[string]any{
		"templateID": main.name, "names": []string{main.name}, "aliases": []string{main.name}, "public": false, "isDefault": false,
		"buildID": main.Labels[buildLabel], "buildStatus": buildReady, "builds": builds, "buildCount": len(builds), "envdVersion": envdVersion,
		"cpuCount": labelNumber(main.Image, cpuLabel), "memoryMB": labelNumber(main.Image, memoryLabel), "diskSizeMB": main.Size >> 20,
		"createdAt": isoTime(images[0].CreatedAt), "updatedAt": isoTime(images[len(images)-1].CreatedAt),
		"createdBy": nil, "lastSpawnedAt": nil, "spawnCount": 0,
	} {
		view[key] = value
	}
	return view
}

func listTemplates(t *pdk.Task, in pageInput) (any, error) {
	images, err := taggedImages(t, buildLabel, "")
	if err != nil {
		return nil, err
	}
	var templates [][]taggedImage
	places := map[string]int{}
	for _, img := range images {
		if _, seen := places[img.name]; !seen {
			places[img.name], templates = len(templates), append(templates, nil)
		}
		templates[places[img.name]] = append(templates[places[img.name]], img)
	}
	return nil, replyPage(t, in, templates, func(own []taggedImage) string { return pageKey(own[0].CreatedAt, own[0].name) }, viewTemplate)
}

func getTemplate(t *pdk.Task, in templateInput) (any, error) {
	images, err := builtImages(t, in.ID)
	if err != nil {
		return nil, err
	}
	return viewTemplate(images), nil
}

// deleteTemplate removes a built template or one tag of it, or else a snapshot: the order in
// which [createFrom] looks. It leaves all other images alone.
func deleteTemplate(t *pdk.Task, in templateInput) (any, error) {
	name, tag := splitTag(in.ID)
	if name == "" {
		return nil, noTemplate(in.ID)
	}
	found, err := cancelBuilds(t, name, tag)
	if err != nil {
		return nil, err
	}
	images, err := taggedImages(t, buildLabel, name)
	for _, img := range images {
		if full := imageName(name, img.tag); err == nil && (tag == "" || full == imageName(name, tag)) {
			found = true
			_, err = pdk.Do(t, abi.ImageDelete, abi.ImageArgs{Image: full})
		}
	}
	switch {
	case err != nil, found && tag != "":
		return nil, err
	case found:
		return nil, forgetBuilds(t, name)
	}
	if found, err := deleteSnapshot(t, in.ID); found || err != nil {
		return nil, err
	}
	return nil, noTemplate(in.ID)
}

func getTags(t *pdk.Task, in templateInput) (any, error) {
	images, err := builtImages(t, in.ID)
	tags := []map[string]string{}
	for _, img := range images {
		tags = append(tags, map[string]string{"tag": img.tag, "buildID": img.Labels[buildLabel], "createdAt": isoTime(img.CreatedAt)})
	}
	return tags, err
}

type tagsInput struct {
	Name   string   `json:"name"`
	Target string   `json:"target"`
	Tags   []string `json:"tags"`
}

func assignTags(t *pdk.Task, in tagsInput) (any, error) {
	name, _ := splitTag(in.Target)
	for i, tag := range in.Tags {
		in.Tags[i] = strings.TrimPrefix(tag, name+":")
	}
	if err := checkTags(in.Tags); err != nil {
		return nil, err
	}
	img, err := findImage(t, in.Target)
	if err == nil && !isTemplate(img, in.Target) {
		err = noTemplate(in.Target)
	} else if err == nil {
		err = checkImageNames(t, name, in.Tags)
	}
	for _, tag := range in.Tags {
		if err == nil {
			_, err = pdk.Do(t, abi.ImageName, abi.ImageNameArgs{Image: img.ID, Name: imageName(name, tag)})
		}
	}
	return map[string]any{"buildID": img.Labels[buildLabel], "tags": in.Tags}, err
}

func removeTags(t *pdk.Task, in tagsInput) (any, error) {
	images, err := builtImages(t, in.Name)
	if err = cmp.Or(checkTags(in.Tags), err); err != nil {
		return nil, err
	}
	var names []string
	for _, tag := range in.Tags {
		full := imageName(images[0].name, tag)
		if !slices.ContainsFunc(images, func(img taggedImage) bool { return slices.Contains(img.Names, full) }) {
			return nil, noTemplate(images[0].name + ":" + tag)
		} else if !slices.Contains(names, full) {
			names = append(names, full)
		}
	}
	for _, name := range names {
		if _, err := pdk.Do(t, abi.ImageDelete, abi.ImageArgs{Image: name}); err != nil {
			return nil, err
		}
	}
	return nil, nil
}

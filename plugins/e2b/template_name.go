package main

// The SDKs create from, and delete, templates and snapshots through the same calls.
// So a name may stand for only one kind of thing.

import (
	"slices"

	"github.com/sandhost/sandhost/abi"
	"github.com/sandhost/sandhost/abi/pdk"
)

// checkImageNames refuses a tag that would take its name from an image that is no built template.
func checkImageNames(t *pdk.Task, name string, tags []string) error {
	for _, tag := range tags {
		img, err := pdk.Do(t, abi.ImageGet, abi.ImageArgs{Image: imageName(name, tag)})
		if err == nil && !isTemplate(img, name) {
			return badRequest("%q is an image of the server's, which this template would replace; choose another name or tag", imageName(name, tag))
		} else if err != nil && abi.CodeOf(err) != abi.CodeNotFound {
			return err
		}
	}
	return nil
}

// checkTemplateName refuses to build under a name that a snapshot or another kind of image has.
func checkTemplateName(t *pdk.Task, name string, tags []string) error {
	snapshots, err := t.ListSnapshots("")
	if err != nil {
		return err
	}
	for _, s := range snapshots {
		if own, _ := splitTag(s.Labels[snapshotLabel]); slices.Contains([]string{own, s.Name, s.ID}, name) {
			return badRequest("%q is a snapshot, which this template would hide; choose another name", name)
		}
	}
	return checkImageNames(t, name, tags)
}

// checkSnapshotName refuses a name that a template or an image has, or that an unfinished build will get.
func checkSnapshotName(t *pdk.Task, text string) error {
	name, _ := splitTag(text)
	if name == "" {
		return badRequest("invalid name %.200q: a snapshot needs a name before its tag", text)
	}
	server, err := describeServer(t)
	if err != nil {
		return err
	}
	builds, err := unfinishedBuilds(t, name)
	if err != nil {
		return err
	}
	_, noImage := findImage(t, text)
	_, noBuilt := builtImages(t, name)
	if len(builds) > 0 || noImage == nil || noBuilt == nil || slices.Contains(server.Templates, text) {
		return badRequest("%.200q is a template or an image, which would hide this snapshot; choose another name", text)
	}
	return nil
}

package pdktest

import (
	"cmp"
	"slices"
	"strings"

	"github.com/sandhost/sandhost/abi"
	"github.com/sandhost/sandhost/abi/rules"
)

// imageStore has the images that the plugin has built. A build runs no step, and succeeds at once.
type imageStore struct {
	list   []*abi.Image
	builds map[string]abi.Build
}

func addImageOperations(ops map[string]operation) {
	add(ops, abi.ImageGet, imageGet)
	add(ops, abi.ImageList, imageList)
	add(ops, abi.ImageName, imageName)
	add(ops, abi.ImageDelete, imageDelete)
	add(ops, abi.UploadOffer, uploadOffer)
	add(ops, abi.BuildStart, buildStart)
	add(ops, abi.BuildGet, buildGet)
}

func withTag(name string) string {
	if strings.Contains(name[strings.LastIndex(name, "/")+1:], ":") {
		return name
	}
	return name + ":latest"
}

func (s *imageStore) find(name string) (*abi.Image, error) {
	for _, img := range s.list {
		if img.ID == name || slices.Contains(img.Names, withTag(name)) {
			return img, nil
		}
	}
	return nil, abi.Errorf(abi.CodeNotFound, "there is no image %.300q", name)
}

// moveName gives a name to an image, or with nil to none. An image with no name left goes.
func (s *imageStore) moveName(name string, to *abi.Image) {
	for _, img := range s.list {
		img.Names = slices.DeleteFunc(img.Names, func(own string) bool { return own == withTag(name) || to == nil && img.ID == name })
	}
	if to != nil {
		to.Names = append(to.Names, withTag(name))
	}
	s.list = slices.DeleteFunc(s.list, func(img *abi.Image) bool { return len(img.Names) == 0 })
}

func imageGet(c *call, args abi.ImageArgs) (abi.Image, error) {
	img, err := c.host.images.find(args.Image)
	if err := cmp.Or(c.needs(rules.ReadSandboxes), err); err != nil {
		return abi.Image{}, err
	}
	return *img, nil
}

func imageList(c *call, args abi.LabelArgs) (abi.Images, error) {
	list := []abi.Image{}
	for _, img := range c.host.images.list {
		if !lacksLabel(img.Labels, args) {
			list = append(list, *img)
		}
	}
	return abi.Images{Images: list}, c.needs(rules.ReadSandboxes)
}

func imageName(c *call, args abi.ImageNameArgs) (abi.Image, error) {
	img, err := c.host.images.find(args.Image)
	if err := cmp.Or(c.needs(rules.ManageSandboxes), err); err != nil {
		return abi.Image{}, err
	}
	c.host.images.moveName(args.Name, img)
	return *img, nil
}

func imageDelete(c *call, args abi.ImageArgs) (abi.None, error) {
	_, err := c.host.images.find(args.Image)
	if err = cmp.Or(c.needs(rules.ManageSandboxes), err); err == nil {
		c.host.images.moveName(args.Image, nil)
	}
	return abi.None{}, err
}

func uploadOffer(c *call, args abi.UploadArgs) (abi.Upload, error) {
	return abi.Upload{Path: "/v1/uploads/ticket-" + args.Name}, c.needs(rules.ManageSandboxes)
}

func buildStart(c *call, args abi.NewBuild) (abi.None, error) {
	s := &c.host.images
	if err := c.needs(rules.ManageSandboxes); err != nil {
		return abi.None{}, err
	} else if _, taken := s.builds[args.ID]; taken {
		return abi.None{}, abi.Errorf(abi.CodeConflict, "the build %q has been started already", args.ID)
	} else if s.builds == nil {
		s.builds = map[string]abi.Build{}
	}
	img := &abi.Image{ID: "sha256:" + args.ID, Labels: args.Labels, CreatedAt: c.host.now}
	s.list = append(s.list, img)
	for _, name := range args.Names {
		s.moveName(name, img)
	}
	s.builds[args.ID] = abi.Build{EndedAt: max(c.host.now, 1), Image: img.ID}
	return abi.None{}, nil
}

func buildGet(c *call, args abi.BuildArgs) (abi.Build, error) {
	build, found := c.host.images.builds[args.ID]
	if err := c.needs(rules.ReadSandboxes); err != nil || found {
		return build, err
	}
	return build, abi.Errorf(abi.CodeNotFound, "there is no build %.128q", args.ID)
}

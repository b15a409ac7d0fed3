package abi

// Operations on the server's images. Each needs an entry in grants.sandboxes: "read" to get and
// list, and "manage" for the rest. A caller who is confined to one sandbox may use none.
const (
	// ImageGet describes an image that the server has. It pulls nothing.
	ImageGet Op[ImageArgs, Image] = "image.get"
	// ImageList lists the images, oldest first.
	ImageList Op[LabelArgs, Images] = "image.list"
	// ImageName gives an image one more name, and takes that from any other image.
	ImageName Op[ImageNameArgs, Image] = "image.name"
	// ImageDelete removes a name, or by an id all names of an image. Sandboxes and snapshots keep their images.
	// It also takes the name from the plugin's unfinished builds, and cancels one that has no name left.
	ImageDelete Op[ImageArgs, None] = "image.delete"
	// UploadOffer returns where a client may PUT one tar archive, gzipped or not, for builds
	// to use. The server keeps 1,024 uploads, within images.max_size in all. It drops one an hour after
	// its last use, at a restart, or at a limit if a build has read it. Each offer gives a new path, good for one PUT.
	UploadOffer Op[UploadArgs, Upload] = "upload.offer"
	// BuildStart begins to build the Dockerfile in the payload, and completes at once. The build
	// outlives the task, but not the server, and gets an hour unless a lifetime is set.
	// In a cluster it fails with [CodeUnsupported].
	BuildStart Op[NewBuild, None] = "build.start"
	// BuildGet describes one of the latest 128 builds, with up to 100 lines of its log.
	BuildGet Op[BuildArgs, Build] = "build.get"
)

// ImageArgs names an image, by a name or its id.
type ImageArgs struct {
	Image string `json:"image"`
}

// ImageNameArgs gives an image a name, which is NAME or NAME:TAG.
type ImageNameArgs struct {
	Image string `json:"image"`
	Name  string `json:"name"`
}

// Image describes an image.
type Image struct {
	ID string `json:"id"`
	// Names each have a tag or a digest.
	Names     []string          `json:"names,omitempty"`
	Size      int64             `json:"size"`
	User      string            `json:"user,omitempty"`
	Workdir   string            `json:"workdir,omitempty"`
	Labels    map[string]string `json:"labels,omitempty"`
	CreatedAt int64             `json:"created_at"`
}

// Images is a list of images.
type Images struct {
	Images []Image `json:"images"`
}

// UploadArgs names an upload, with up to 128 letters, digits, "_" and "-". Each plugin has its own names.
type UploadArgs struct {
	Name string `json:"name"`
}

// Upload is the place for an archive.
type Upload struct {
	// Present says that the server has an archive under the name already. A PUT replaces it.
	Present bool `json:"present,omitempty"`
	// Path is the path of a URL of the server's. It is secret, as the PUT needs no token.
	Path string `json:"path"`
}

// NewBuild describes a build.
type NewBuild struct {
	// ID has the form of an upload's name. One that is in use fails with [CodeConflict].
	ID string `json:"id"`
	// Uploads make up the context: each is a folder of its name.
	Uploads []string `json:"uploads,omitempty"`
	// Names go to the image if the build succeeds.
	Names []string `json:"names"`
	// Args are the values of ARG instructions, and Labels go over those of the Dockerfile.
	Args   map[string]string `json:"args,omitempty"`
	Labels map[string]string `json:"labels,omitempty"`
	// FreshFrom is a line of the Dockerfile, from which on no step comes from the cache.
	FreshFrom int `json:"fresh_from,omitempty"`
}

// BuildArgs names a build.
type BuildArgs struct {
	ID string `json:"id"`
	// From is the number of the log's lines to skip.
	From int `json:"from,omitempty"`
}

// Build describes a build.
type Build struct {
	// EndedAt is 0 while it runs. After that it has either Image, which is an id, or Error.
	EndedAt int64  `json:"ended_at,omitempty"`
	Image   string `json:"image,omitempty"`
	Error   string `json:"error,omitempty"`
	// Line is the line of the Dockerfile that Error is about, if any.
	Line int `json:"line,omitempty"`
	// Log has its steps and their output. Output beyond 1 MiB is left out.
	Log []BuildLine `json:"log,omitempty"`
}

// BuildLine is a line of a build's log.
type BuildLine struct {
	At   int64  `json:"at"`
	Text string `json:"text"`
}

package runtimes

// SystemFolders are what a sandbox without an image sees of the host, at a level with [Level.Mounts].
var SystemFolders = []string{
	"/usr", "/bin", "/sbin", "/lib", "/lib32", "/lib64", "/libx32", "/etc", "/opt", "/nix/store",
	"/var/lib/dpkg", "/var/cache/fontconfig",
}

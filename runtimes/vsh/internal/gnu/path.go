package gnu

import "strings"

// Base returns the last name of a path, as basename does.
func Base(name string) string {
	trimmed := strings.TrimRight(name, "/")
	if trimmed == "" {
		return name[:min(len(name), 1)]
	}
	return trimmed[strings.LastIndexByte(trimmed, '/')+1:]
}

// Dir returns all but the last name of a path, as dirname does.
func Dir(name string) string {
	trimmed := strings.TrimRight(name, "/")
	dir := strings.TrimRight(trimmed[:strings.LastIndexByte(trimmed, '/')+1], "/")
	switch {
	case dir != "":
		return dir
	case strings.HasPrefix(name, "/"):
		return "/"
	}
	return "."
}

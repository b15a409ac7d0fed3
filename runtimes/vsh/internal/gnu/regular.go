package gnu

import "io/fs"

// RegularFile describes the file that a stream reads or writes. It is nil unless that is a regular one.
func RegularFile(stream any) fs.FileInfo {
	if f, ok := stream.(interface{ Stat() (fs.FileInfo, error) }); ok {
		if info, err := f.Stat(); err == nil && info.Mode().IsRegular() {
			return info
		}
	}
	return nil
}

package pdktest

import (
	"archive/tar"
	"bytes"
	"compress/gzip"
	"errors"
	"io"
	"path"

	"github.com/sandhost/sandhost/abi"
)

func fsReceive(c *call, args abi.PathArgs) (abi.FileInfo, error) {
	return receive(c, abi.FileWriteArgs{Path: args.Path})
}

func receive(c *call, args abi.FileWriteArgs) (none abi.FileInfo, err error) {
	if c.payload, err = c.takeBody(); err != nil {
		return none, err
	}
	_, err = fsWrite(c, args)
	return c.host.files[c.host.absolute(args.Path)].FileInfo, err
}

func fsReceiveAs(c *call, args abi.FileChange) (info abi.FileInfo, err error) {
	if args.Owner != "" {
		_, err = c.host.findUser(args.Owner)
	}
	if err == nil {
		info, err = receive(c, abi.FileWriteArgs{Path: args.Path, Exclusive: args.Exclusive})
	}
	if err == nil {
		_, err = fsChange(c, args)
	}
	return info, err
}

func badArchive(err error) error {
	return abi.Errorf(abi.CodeInvalid, "the body is not a whole tar archive: %v", err)
}

func fsUnpack(c *call, args abi.PathArgs) (done abi.Unpacked, _ error) {
	body, err := c.takeBody()
	if err != nil {
		return done, err
	}
	var stream io.Reader = bytes.NewReader(body)
	if bytes.HasPrefix(body, []byte("\x1f\x8b")) {
		if stream, err = gzip.NewReader(stream); err != nil {
			return done, badArchive(err)
		}
	}
	for archive := tar.NewReader(stream); ; done.Members++ {
		member, err := archive.Next()
		if errors.Is(err, io.EOF) {
			return done, nil
		} else if err != nil {
			return done, badArchive(err)
		}
		if err := c.host.unpackMember(path.Join(c.host.absolute(args.Path), member.Name), member, archive); err != nil {
			return done, err
		}
		done.Size += member.Size
	}
}

func (h *Host) unpackMember(name string, member *tar.Header, content io.Reader) error {
	switch _, denied := h.reach(name, writing); {
	case member.Typeflag == tar.TypeXGlobalHeader:
		return nil
	case member.Typeflag != tar.TypeReg && member.Typeflag != tar.TypeDir:
		return abi.Errorf(abi.CodeInvalid, "%.200q in the archive is neither a regular file nor a folder", member.Name)
	case denied != nil:
		return denied
	case member.Typeflag == tar.TypeDir:
		return h.mkdir(name)
	}
	data, err := io.ReadAll(content)
	if err != nil {
		return badArchive(err)
	}
	if err := h.write(abi.FileWriteArgs{Path: name}, data); err != nil {
		return err
	}
	f := h.files[name]
	f.Mode = uint32(member.Mode & 0o777)
	h.files[name] = f
	return nil
}

func replyFile(c *call, args abi.FileReplyArgs) (abi.None, error) {
	f, err := c.host.reachFile(args.Path, reading, abi.TypeFile)
	if args.Headers == nil {
		args.Headers = map[string]string{"Content-Type": "application/octet-stream"}
	}
	if err == nil {
		err = c.begin(0, args.Headers)
	}
	if err == nil {
		c.reply.Body = bytes.Clone(f.data)
	}
	return abi.None{}, err
}

package pdktest

import "github.com/sandhost/sandhost/abi"

func sandboxLink(c *call, _ abi.None) (abi.Link, error) {
	return abi.Link{Key: c.host.info.ID + ".link"}, nil
}

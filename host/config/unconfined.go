package config

import "errors"

// checkUnconfined refuses the restrictions that isolation "none" could not enforce.
func (c *Config) checkUnconfined() error {
	s := c.Sandbox
	if s.Isolation != None {
		return nil
	}
	refuse := func(key string, set bool) rule {
		if !set {
			return rule{}
		}
		return rule{"sandbox " + key, errors.New(`cannot be enforced with isolation "none"; remove it, move it to a virtual template, or use isolation "namespace"`)}
	}
	return c.firstBroken(nil,
		refuse("limits memory", isLimit(s.Limits.Memory)), refuse("limits cpu", isLimit(s.Limits.CPU)),
		refuse("limits processes", isLimit(s.Limits.Processes)), refuse("limits disk", isLimit(s.Limits.Disk)),
		refuse("network", s.Network.WithMode(HostNetwork).Mode != HostNetwork || len(s.Network.Private)+len(s.Network.Secrets) > 0),
		refuse("rootfs", s.RootFS != ""),
	)
}

func isLimit[T Size | int | float64](limit *T) bool { return limit != nil && *limit != 0 }

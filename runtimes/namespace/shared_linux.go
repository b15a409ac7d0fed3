package namespace

import (
	"sync"

	"github.com/sandhost/sandhost/runtimes"
)

// openHosts has the host of each server in this program, by [runtimes.Settings.Dir].
var openHosts struct {
	sync.Mutex
	byDir map[string]*sharedHost
}

type sharedHost struct {
	*Host
	users int
}

// OpenShared returns a server's host, which all of its drivers that build on this package share: the
// cgroup can be divided only once, and stores have the same ids at each level. The last release closes the host.
func OpenShared(s runtimes.Settings) (_ *Host, release func(), err error) {
	openHosts.Lock()
	defer openHosts.Unlock()
	shared := openHosts.byDir[s.Dir]
	if shared == nil {
		host, err := Open(HostOptions{ID: s.HostID, FirstID: s.FirstID, Dir: s.Dir, NoCgroup: s.NoCgroup, Hidden: s.Hidden})
		if err != nil {
			return nil, nil, err
		}
		if shared = (&sharedHost{Host: host}); openHosts.byDir == nil {
			openHosts.byDir = map[string]*sharedHost{}
		}
		openHosts.byDir[s.Dir] = shared
	}
	shared.users++
	return shared.Host, sync.OnceFunc(func() {
		openHosts.Lock()
		defer openHosts.Unlock()
		if shared.users--; shared.users == 0 {
			delete(openHosts.byDir, s.Dir)
			shared.Close()
		}
	}), nil
}

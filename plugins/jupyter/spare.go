package main

import (
	"slices"
	"time"

	"github.com/sandhost/sandhost/abi"
	"github.com/sandhost/sandhost/abi/pdk"
)

// spareName is the kind and the name of the session that holds the spare
// kernel, and the name of the lock under which it is started or taken.
const spareName = "spare"

// A starting kernel takes a whole core, so a refill lets the requests in flight
// finish first. It looks so often, and so many times before it goes ahead.
const (
	refillPause = 100 * time.Millisecond
	refillLooks = 20
)

func peekSpare(t *pdk.Task) (*session, error) {
	return pdk.OpenSession(t, abi.OpenArgs{Kind: spareName, Name: spareName, Peek: true}, state{})
}

// takeSpare gives the task the spare, in dir, or nil if there is none that fits.
// It waits for one that is starting, which is sooner ready than another.
func takeSpare(t *pdk.Task, r abi.Runtime, dir string) (*kernel, error) {
	s, err := peekSpare(t)
	if err != nil || s.State.Identity != identity(r) || dir != "" && r.Language != python {
		return nil, nil
	}
	lock, err := t.Lock(abi.Sandbox, spareName, 0)
	if err != nil {
		return nil, err
	}
	var k *kernel
	if s.Reload() == nil && alive(t, s.State.Kernel) && t.Move(s.State.Kernel.Proc, "") == nil {
		k = s.State.Kernel
	}
	if err := s.Close(); err != nil {
		return nil, err
	}
	if err := t.Close(lock); err != nil || k == nil || dir == "" {
		return k, err
	}
	return k, k.chdir(t, dir, t.Now().Add(startTimeout))
}

func alive(t *pdk.Task, k *kernel) bool {
	if k == nil {
		return false
	}
	p := t.Process(k.Proc)
	return p.Refresh() == nil && p.Running
}

func scheduleRefill(t *pdk.Task, looks int) {
	if !settings.Spare {
		return
	}
	if _, err := t.Subscribe(abi.SubscribeArgs{Handler: "refill", Timeout: pdk.Millis(refillPause)}, looks+1); err != nil {
		t.Logf("warn", "no spare kernel will be started: %v", err)
	}
}

// refill makes the spare agree with the settings and the default kernel. It
// runs when the module is loaded, with looks at 0, and after a kernel is handed out.
func refill(t *pdk.Task, looks int, _ abi.Fired) error {
	var r abi.Runtime
	if settings.Spare {
		var err error
		if r, err = pdk.Do(t, abi.RuntimeFind, abi.RuntimeArgs{Family: abi.FamilyKernel}); err != nil {
			return nil // the request that needs a kernel is told why there is none
		}
		list, err := pdk.Do(t, abi.SessionList, abi.KindArgs{})
		if err != nil {
			return err
		}
		// On loading, the request that caused it may not have its session yet.
		if looks == 0 || looks < refillLooks && slices.ContainsFunc(list.Sessions, func(s abi.Session) bool { return s.InUse }) {
			scheduleRefill(t, looks)
			return nil
		}
	}
	if _, err := t.Lock(abi.Sandbox, spareName, 0); err != nil {
		return err
	}
	if old, err := peekSpare(t); err == nil {
		if settings.Spare && old.State.Identity == identity(r) && alive(t, old.State.Kernel) {
			return nil
		}
		if err := old.Close(); err != nil {
			return err
		}
	}
	if !settings.Spare {
		return nil
	}
	return startSpare(t, r)
}

func startSpare(t *pdk.Task, r abi.Runtime) error {
	s, err := pdk.OpenSession(t, abi.OpenArgs{Kind: spareName, Name: spareName, Create: &abi.NewSession{}}, state{Identity: identity(r)})
	if err != nil {
		return err
	}
	k, err := startKernel(t, r, "")
	if err == nil {
		err = t.Move(k.Proc, s.Handle)
	}
	if err != nil {
		return err
	}
	return s.Update(func(s *state) { s.Kernel = k })
}

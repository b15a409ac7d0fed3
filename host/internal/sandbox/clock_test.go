package sandbox

import (
	"context"
	"errors"
	"testing"
	"testing/synctest"
	"time"
)

func TestATimeoutDoesNotCountFrozenTime(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var c Clock
		began := time.Now()
		ctx, cancel := c.WithTimeout(t.Context(), 3*time.Second)
		defer cancel()
		c.AfterFunc(time.Second, func() { t.Error("a timer that was stopped has fired") })()
		for range 2 {
			time.Sleep(time.Second)
			thaw := c.Freeze()
			time.Sleep(time.Minute)
			thaw()
		}
		<-ctx.Done()
		if took := time.Since(began); took != 2*time.Minute+3*time.Second || c.Frozen() != 2*time.Minute || !errors.Is(context.Cause(ctx), context.DeadlineExceeded) {
			t.Errorf("it ended after %v, of which %v frozen, with %v", took, c.Frozen(), context.Cause(ctx))
		}
	})
}

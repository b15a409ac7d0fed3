package keys

import (
	"context"
	"errors"
	"math/rand/v2"
	"time"
)

// backOff waits a moment for another writer. The time is random, so that two do not meet again.
func backOff(ctx context.Context) error {
	select {
	case <-ctx.Done():
		return errors.New("other writers have kept it busy; try again")
	case <-time.After(rand.N(40 * time.Millisecond)):
		return nil
	}
}

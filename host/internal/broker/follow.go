package broker

import "github.com/sandhost/sandhost/host/internal/broker/handle"

// Follow starts a subscription's handler when it fires, and then closes the subscription.
func (b *Broker) Follow(sub *handle.Subscription) {
	go func() {
		defer sub.Scope.Close(sub.Node)
		if event, fired := sub.Await(); fired && !sub.HasNoHandler() {
			b.StartBackground(sub.Scope, sub.Caller, event, nil, sub.Node)
		}
	}()
}

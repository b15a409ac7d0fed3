package httpapi

import (
	"context"

	"github.com/sandhost/sandhost/host/internal/broker"
	"github.com/sandhost/sandhost/host/internal/route"
)

// Plugins is what the chain needs of the broker.
type Plugins interface {
	// Current returns the set in force, which stays usable until it is released.
	Current() PluginSet
}

// PluginSet is the plugins in force at one time, as a [broker.Set] has them.
type PluginSet interface {
	// Find looks up a route, whether a plugin's or the host's own.
	Find(method, escapedPath string) route.Match[broker.Endpoint]
	Sites() []*broker.Site
	Start(context.Context, broker.Request) (Pending, error)
	Release()
}

// Pending is a request that a plugin is working on, as a [broker.Pending] is.
type Pending interface {
	Finish(context.Context, broker.Client) error
}

// PluginsOf returns a broker's plugins.
func PluginsOf(b *broker.Broker) Plugins { return brokerPlugins{b} }

type brokerPlugins struct{ broker *broker.Broker }

func (p brokerPlugins) Current() PluginSet { return brokerSet{p.broker.Current()} }

type brokerSet struct{ *broker.Set }

func (s brokerSet) Find(method, escapedPath string) route.Match[broker.Endpoint] {
	return s.Routes.Find(method, escapedPath)
}

func (s brokerSet) Sites() []*broker.Site { return s.Set.Sites }

func (s brokerSet) Start(ctx context.Context, r broker.Request) (Pending, error) {
	pending, err := s.Set.Start(ctx, r)
	if err != nil {
		return nil, err
	}
	return pending, nil
}

package broker

import (
	"cmp"
	"context"
	"errors"
	"io"
	"slices"
	"time"

	"github.com/sandhost/sandhost/abi"
	"github.com/sandhost/sandhost/host/internal/broker/handle"
	"github.com/sandhost/sandhost/host/internal/bytelog"
)

// After shows the request's result to the filters that have heard of it, in reverse order, and returns all notes.
// Render is nil unless the reply is whole. After an error the reply must not be sent.
func (p *Passage) After(ctx context.Context, status int, took time.Duration, render func(io.Writer) error) (notes []string, _ error) {
	if p == nil {
		return nil, nil
	}
	ctx = context.WithoutCancel(ctx) // a client cannot hide a result by leaving
	// The handler's task may still be reading p.
	after := *p
	after.masks = nil
	var body *bytelog.Log
	for _, s := range slices.Backward(p.steps) {
		if !s.heard {
			continue
		}
		g, err := p.broker.generation(s.filter)
		if err != nil {
			continue // a reload has removed it
		}
		defer g.release()
		f := g.filter
		if f == nil || f.Manifest.Filter.After == "" {
			continue
		}
		if render != nil && body == nil {
			body = p.broker.Logs.For(p.sandbox.ID).New()
			defer body.Release()
			if err := cmp.Or(LogSink{Log: body}.Send(false, render), body.Close()); err != nil {
				return nil, err
			}
		}
		if err := after.askAfter(ctx, f, abi.FilterResult{Request: s.request, Status: status, Took: took.Milliseconds()}, body); err != nil {
			return nil, err
		}
	}
	return after.client.Notes, nil
}

func (p *Passage) askAfter(ctx context.Context, f *filter, result abi.FilterResult, body *bytelog.Log) error {
	verdict, err := f.ask(ctx, p.question(f.Manifest.Filter.After, func(holder *handle.Holder) (_ any, err error) {
		if body != nil {
			result.Body = new(abi.Log)
			*result.Body, err = holder.Scope.AddLog(holder.Node, body.Retain())
		}
		return result, err
	}))
	switch {
	case err != nil:
	case verdict.Action == abi.ActionHold || verdict.Input != nil || len(verdict.Rewrite) > 0:
		err = f.failed(errors.New("it held or rewrote a request that has been carried out"))
	default:
		err = p.applyVerdict(ctx, f, verdict)
	}
	if err != nil {
		return abi.Errorf(abi.CodeOf(err), "the request was carried out, but its reply is %v", err)
	}
	return nil
}

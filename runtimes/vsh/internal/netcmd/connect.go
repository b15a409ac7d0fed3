package netcmd

import (
	"context"
	"errors"
	"net/http"
	"net/http/httptrace"
	"time"
)

// connectTimeout is --connect-timeout for a transport that curl did not make.
type connectTimeout struct {
	next  http.RoundTripper
	limit time.Duration
}

func (c connectTimeout) RoundTrip(r *http.Request) (*http.Response, error) {
	// The body is read later, so on success the context ends only with the request's own.
	ctx, cancel := context.WithCancelCause(r.Context())
	timer := time.AfterFunc(c.limit, func() { cancel(context.DeadlineExceeded) })
	timer.Stop() // until a connection is asked for, which a transport without sockets never does
	defer timer.Stop()
	response, err := c.next.RoundTrip(r.WithContext(httptrace.WithClientTrace(ctx, &httptrace.ClientTrace{
		GetConn: func(string) { timer.Reset(c.limit) },
		GotConn: func(httptrace.GotConnInfo) { timer.Stop() },
	})))
	if err != nil && errors.Is(context.Cause(ctx), context.DeadlineExceeded) {
		err = context.DeadlineExceeded
	}
	return response, err
}

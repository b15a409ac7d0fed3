package httpapi

import (
	"net/http"
	"strconv"
)

// endSpan describes the finished request in its span, with OpenTelemetry's names.
// It gives the route's pattern and not the path, which is the client's own text.
func (x *exchange) endSpan() {
	if !x.span.Recording() {
		return
	}
	if route := x.match.Value.Route; x.match.Found {
		x.span.Rename(route.Method + " " + route.Path)
		x.span.Set("http.request.method", x.r.Method)
		x.span.Set("http.route", route.Path)
	}
	if x.sandbox != nil {
		x.span.Set("sandhost.sandbox.id", x.sandbox.ID)
	}
	x.span.SetInt("http.response.status_code", x.status)
	if x.status >= http.StatusInternalServerError {
		x.span.Fail(strconv.Itoa(x.status))
	}
	x.span.End()
}

package ports_test

import (
	"testing"

	"github.com/sandhost/sandhost/test/harness"
)

func TestAProgramNeverGetsTheTokenInAnyCarrier(t *testing.T) {
	b := start(t, harness.Options{Token: token})
	link := b.serve(t, harness.FreePort(t), "127.0.0.1")
	seen := get(t, link+"?a=%zz&api_key="+token+"&b", "X-AIO-API-Key", token, "X-Other-Key", token, "Referer", b.URL+"/?api_key="+token).is(t, 200)
	equal(t, "the path", seen.URL, "/?a=%zz&b")
	equal(t, "the headers", seen.Headers["x-aio-api-key"]+seen.Headers["x-other-key"]+seen.Headers["referer"], "")
	own := get(t, link+"?api_key=its-own", "X-AIO-API-Key", "its-own").is(t, 200)
	equal(t, "the program's own keys", own.URL+" "+own.Headers["x-aio-api-key"], "/?api_key=its-own its-own")
}

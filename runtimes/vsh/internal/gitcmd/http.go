package gitcmd

import (
	"bytes"
	"errors"
	"io"
	"maps"
	"net/http"
	"net/url"
	"slices"
	"strings"

	"github.com/go-git/go-git/v5/plumbing/format/pktline"
	"github.com/go-git/go-git/v5/plumbing/protocol/packp"
	"github.com/go-git/go-git/v5/plumbing/protocol/packp/capability"
)

// httpRemote speaks git's smart HTTP protocol, in version 0.
type httpRemote struct {
	g      *git
	client *http.Client
	base   *url.URL
}

func (g *git) httpSource(address string) source {
	client, closeClient := g.network.Client(!g.enabled("http.sslverify", true) || g.Getenv("GIT_SSL_NO_VERIFY") != "", 0)
	g.cleanups = append(g.cleanups, closeClient)
	remote := httpRemote{g, client, must(url.Parse(strings.TrimRight(address, "/")))}
	response := remote.ask(http.MethodGet, "/info/refs?service=git-upload-pack", "advertisement", nil) //nolint:bodyclose // ask closes it
	// The repository may have moved. Credentials follow it only on the same server.
	moved := *response.Request.URL
	if moved.Path, moved.RawPath, moved.RawQuery = strings.TrimSuffix(moved.Path, "/info/refs"), "", ""; moved.Scheme == remote.base.Scheme && moved.Host == remote.base.Host {
		moved.User = remote.base.User
	}
	remote.base = &moved
	data, advertised := must(g.ReadAll(response.Body)), packp.NewAdvRefs()
	g.reserve(4 * len(data))
	if err := advertised.Decode(bytes.NewReader(data)); !errors.Is(err, packp.ErrEmptyAdvRefs) {
		check(err)
	}
	from := source{refs: advertised.References, head: "HEAD", fetch: func(wanted []hash) { remote.fetch(wanted, advertised.Capabilities) }}
	maps.DeleteFunc(from.refs, func(ref string, _ hash) bool { return !validRef(ref) })
	if advertised.Head != nil {
		from.refs["HEAD"] = *advertised.Head
	}
	for _, link := range advertised.Capabilities.Get(capability.SymRef) {
		if target, found := strings.CutPrefix(link, "HEAD:"); found && validRef(target) {
			from.head = target
		}
	}
	return from
}

// ask makes a request, whose answer must have git's content type of a kind.
func (r httpRemote) ask(method, suffix, kind string, body io.Reader) *http.Response {
	request := must(http.NewRequestWithContext(r.g.Context, method, r.base.String()+suffix, body))
	request.Header.Set("User-Agent", "git/2.39.5")
	if body != nil {
		request.Header.Set("Content-Type", "application/x-git-upload-pack-request")
		request.Header.Set("Accept", "application/x-git-upload-pack-result")
	}
	shown := *r.base
	shown.User = nil
	response, err := r.client.Do(request)
	if err != nil {
		fatalf("unable to access '%s/': %v", &shown, errors.Unwrap(err))
	}
	r.g.cleanups = append(r.g.cleanups, func() { _ = response.Body.Close() })
	switch {
	case response.StatusCode == http.StatusNotFound:
		fatalf("repository '%s/' not found", &shown)
	case response.StatusCode == http.StatusUnauthorized:
		fatalf("Authentication failed for '%s/'; give a user and a password in the URL", &shown)
	case response.StatusCode != http.StatusOK:
		fatalf("unable to access '%s/': The requested URL returned error: %d", &shown, response.StatusCode)
	case !strings.HasPrefix(response.Header.Get("Content-Type"), "application/x-git-upload-pack-"+kind):
		fatalf("'%s/' does not answer in git's smart HTTP protocol", &shown)
	}
	return response
}

func (r httpRemote) fetch(wanted []hash, offered *capability.List) {
	g, request := r.g, packp.NewUploadPackRequest()
	request.Wants = slices.Clone(wanted)
	for _, name := range []capability.Capability{capability.OFSDelta, capability.IncludeTag, capability.Shallow, capability.NoProgress} {
		if offered.Supports(name) {
			check(request.Capabilities.Set(name))
		}
	}
	if request.Depth = packp.DepthCommits(g.number("depth", 0)); g.Has("depth") && !offered.Supports(capability.Shallow) {
		fatalf("Server does not support shallow clients")
	}
	var body bytes.Buffer
	check(request.UploadRequest.Encode(&body))
	check(pktline.NewEncoder(&body).EncodeString("done\n"))
	answer := r.ask(http.MethodPost, "/git-upload-pack", "result", &body).Body //nolint:bodyclose // ask closes it
	// The commits whose parents are left out come first, then NAK, then the pack.
	var shallow strings.Builder
	lines := pktline.NewScanner(answer)
	for lines.Scan() && !bytes.HasPrefix(lines.Bytes(), []byte("NAK")) {
		g.reserveInScope(2 * len(lines.Bytes()))
		if id, found := strings.CutPrefix(string(lines.Bytes()), "shallow "); found {
			shallow.WriteString(strings.TrimSpace(id) + "\n")
		}
	}
	check(lines.Err())
	g.receivePack(answer)
	if shallow.Len() > 0 {
		g.writeFile(g.gitDir+"/shallow", shallow.String())
	}
}

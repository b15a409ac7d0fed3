package netcmd

import (
	"cmp"
	"context"
	"crypto/tls"
	"errors"
	"fmt"
	"io"
	"net"
	"net/http"
	"net/http/cookiejar"
	"net/url"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"sync/atomic"
	"syscall"
	"time"

	"github.com/sandhost/sandhost/runtimes/vsh/command"
)

const curlHelp = `Usage: curl [OPTION]... URL...
Make HTTP requests, as far as this shell's network options allow.
  -X, --request METHOD   -H, --header 'NAME: VALUE'   -A, --user-agent S   -e, --referer URL
  -u, --user NAME:PASSWORD   --oauth2-bearer TOKEN   -r, --range FROM-TO
  -b, --cookie DATA|FILE     -c, --cookie-jar FILE
  -d, --data DATA|@FILE   --data-raw   --data-binary   --data-urlencode   --json   -G, --get   --url-query
  -F, --form NAME=VALUE|NAME=@FILE   --form-string   -T, --upload-file FILE
  -o, --output FILE   -O, --remote-name   --output-dir DIR   --create-dirs
  -i, --include   -I, --head   -D, --dump-header FILE   -w, --write-out FORMAT   -v, --verbose
  -L, --location   --max-redirs N   -f, --fail   --fail-with-body   --compressed
  -s, --silent   -S, --show-error   -k, --insecure   --proto LIST   -g, --globoff
  -m, --max-time SECONDS   --connect-timeout SECONDS   --max-filesize BYTES
  --retry N   --retry-delay SECONDS   --retry-all-errors   --retry-connrefused
`

const curlFlags = "X|request= H|header= A|user-agent= e|referer= u|user= oauth2-bearer= r|range= b|cookie= c|cookie-jar= " +
	"d|data|data-ascii= data-raw= data-binary= data-urlencode= json= G|get url-query= F|form= form-string= T|upload-file= url= " +
	"o|output= O|remote-name output-dir= create-dirs i|include I|head D|dump-header= w|write-out= v|verbose " +
	"L|location max-redirs= f|fail fail-with-body compressed s|silent S|show-error k|insecure proto= m|max-time= connect-timeout= max-filesize= " +
	"retry= retry-delay= retry-all-errors retry-connrefused g|globoff h|help V|version " +
	// These ask for what happens anyway.
	"N|no-buffer no-progress-meter #|progress-bar q|disable basic http1.1 http2 tlsv1.2"

// urlGlob finds what curl would expand, such as {a,b} or [1-3].
var urlGlob = regexp.MustCompile(`\{[^{}]*\}|\[\w+-\w+(:\d+)?\]`)

// The exit codes of curl.
const (
	badProtocol, badUsage, badURL, unknownHost, cannotConnect = 1, 2, 3, 6, 7
	partialBody, httpError, cannotWrite, cannotRead, timedOut = 18, 22, 23, 26, 28
	tlsFailed, tooManyRedirects, emptyReply, cannotReceive    = 35, 47, 52, 56
	badCertificate, badEncoding, tooLarge                     = 60, 61, 63
)

// failure ends one transfer with an exit code.
type failure struct {
	code int
	text string
}

func (f *failure) Error() string { return fmt.Sprintf("(%d) %s", f.code, f.text) }

func failf(code int, format string, args ...any) error {
	return &failure{code, fmt.Sprintf(format, args...)}
}

// curl is one run of the command.
type curl struct {
	*command.Call
	command.Flags
	access    Options
	transport http.RoundTripper
	jar       *jar
	// numbers holds the values of the numeric options that were given.
	numbers map[string]float64
	// headers is where -D writes.
	headers io.Writer
}

func (o Options) curl(call *command.Call) (err error) {
	c := &curl{Call: call, access: o, numbers: map[string]float64{}, headers: io.Discard}
	if c.Flags, err = command.ParseFlags(curlFlags, call.Args[1:]); err != nil {
		return err
	}
	urls := slices.Concat(c.Operands, c.Values("url"))
	switch {
	case c.Has("h"):
		_, err = io.WriteString(c.Stdout, curlHelp)
		return err
	case c.Has("V"):
		_, err = io.WriteString(c.Stdout, "curl (Sandhost's virtual shell)\nProtocols: http https\n")
		return err
	case len(urls) == 0:
		return errors.New("no URL specified; see --help")
	case !c.Has("g") && slices.ContainsFunc(urls, urlGlob.MatchString):
		return errors.New("URL globs are not supported; use a loop, or -g to send the brackets as they are")
	case len(o.Allow) == 0 && !o.DangerouslyAllowAll:
		c.Warnf("(%d) %s", cannotConnect, errNetworkOff) // even under -s, or it would be a riddle
		return command.Exit(cannotConnect)
	}
	for _, name := range []string{"m", "connect-timeout", "max-redirs", "max-filesize", "retry", "retry-delay"} {
		if value, given := c.Value(name); given {
			if c.numbers[name], err = strconv.ParseFloat(value, 64); err != nil || !(c.numbers[name] >= 0 || name == "max-redirs") {
				return fmt.Errorf("option %s: expected a proper numerical parameter", name)
			}
		}
	}
	var closeTransport func()
	c.transport, closeTransport = o.transport(c.Has("k"), !c.Has("http1.1"), c.seconds("connect-timeout"))
	defer closeTransport()
	if name, given := c.Value("D"); given {
		out := &sink{curl: c, name: name}
		defer out.close()
		c.headers = out
	}
	if c.Has("b", "c") {
		store, _ := cookiejar.New(nil) // it has no error to give
		c.jar = &jar{store: store}
		c.loadCookies()
	}
	return c.fetchAll(urls)
}

func (c *curl) seconds(name string) time.Duration {
	return time.Duration(min(c.numbers[name], 1e9) * float64(time.Second))
}

func (c *curl) fetchAll(urls []string) error {
	outputs := slices.DeleteFunc(slices.Clone(c.List), func(f command.Flag) bool { return f.Name != "o" && f.Name != "O" })
	content, contentErr := c.content()
	code := 0
	for i, address := range urls {
		t := &transfer{curl: c, address: address, content: content, out: &sink{curl: c, name: "-"}, started: time.Now()}
		err := cmp.Or(contentErr, t.prepare(outputs[min(i, len(outputs)):]))
		if err == nil {
			err = t.runWithRetries()
		}
		err = cmp.Or(err, t.out.close())
		f, ok := errors.AsType[*failure](err)
		if code = 0; c.Err() != nil || err != nil && !ok {
			return cmp.Or(c.Err(), err)
		} else if ok {
			if code = f.code; !c.Has("s") || c.Has("S") || t.refused {
				c.Warnf("%s", f)
			}
		}
		if err := t.writeOut(f); err != nil {
			return err
		}
	}
	if err := c.saveCookies(); err != nil {
		return err
	}
	return command.Exit(code)
}

// transfer is the fetching of one URL.
type transfer struct {
	*curl
	address string
	url     *url.URL
	content content
	out     *sink
	started time.Time

	// The rest is what has happened.
	method              string
	response            *http.Response
	redirects           int
	received, headBytes int64
	firstByte           time.Duration
	phases              [4]atomic.Int64
	// refused says that it was this shell's options that ended it.
	refused bool
}

func (t *transfer) runWithRetries() error {
	first := t.url
	for try, pause := 0, time.Second; ; try, pause = try+1, min(2*pause, 10*time.Minute) {
		t.url, t.response, t.redirects, t.received = first, nil, 0, 0
		ctx, cancel := context.WithTimeout(t.Context, cmp.Or(t.seconds("m"), 1<<62))
		err := t.run(t.timed(ctx))
		cancel()
		f, failed := errors.AsType[*failure](err)
		passing := failed && (f.code == timedOut || f.code == cannotConnect && t.Has("retry-connrefused") || t.Has("retry-all-errors")) ||
			t.response != nil && slices.Contains([]int{408, 429, 500, 502, 503, 504}, t.response.StatusCode)
		if !passing || t.refused || err != nil && !failed || float64(try) >= t.numbers["retry"] {
			return err
		}
		select {
		case <-t.Context.Done():
			return t.Err()
		case <-time.After(cmp.Or(t.seconds("retry-delay"), pause)):
		}
		if err := t.out.close(); err != nil { // a file starts again
			return err
		}
	}
}

func (t *transfer) run(ctx context.Context) error {
	origin, body := t.url, t.content
	for {
		request, err := t.request(ctx, body, t.url.Scheme == origin.Scheme && t.url.Host == origin.Host, origin.User)
		if err != nil {
			return err
		}
		if err := t.access.permit(request); err != nil {
			t.refused = true
			return failf(cannotConnect, "%s", err)
		}
		t.logRequest(request)
		response, err := t.transport.RoundTrip(request)
		if err != nil {
			return t.classify(ctx, err)
		}
		t.response, t.method, t.firstByte = response, request.Method, time.Since(t.started)
		if t.jar != nil {
			t.jar.set(t.url, response.Cookies())
		}
		next := t.location()
		if err = t.showHead(); err == nil && (next == nil || !t.Has("L")) {
			return cmp.Or(t.receive(ctx), response.Body.Close())
		}
		if _ = response.Body.Close(); err != nil {
			return err
		}
		const defaultRedirects = 50
		most, given := t.numbers["max-redirs"]
		if !given || most < 0 {
			most = defaultRedirects
		}
		if float64(t.redirects) >= most {
			return failf(tooManyRedirects, "Maximum (%d) redirects followed", t.redirects)
		}
		if code := response.StatusCode; code == http.StatusSeeOther && body.method != http.MethodHead || code < http.StatusSeeOther && body.method == http.MethodPost {
			body = content{method: http.MethodGet}
		}
		t.url, t.redirects = next, t.redirects+1
	}
}

// location is where the response redirects to, or nil.
func (t *transfer) location() *url.URL {
	if t.response == nil || t.response.StatusCode/100 != 3 || t.response.Header.Get("Location") == "" {
		return nil
	}
	next, err := t.url.Parse(strings.ReplaceAll(t.response.Header.Get("Location"), " ", "%20"))
	if err != nil {
		return nil
	}
	return normalise(next)
}

// classify gives an error of the network the exit code that curl has for it.
func (t *transfer) classify(ctx context.Context, err error) error {
	operation, _ := errors.AsType[*net.OpError](err)
	timeout, _ := errors.AsType[net.Error](err)
	switch {
	case errors.As(err, new(*net.DNSError)) && ctx.Err() == nil:
		return failf(unknownHost, "Could not resolve host: %s", t.url.Hostname())
	case ctx.Err() != nil || timeout != nil && timeout.Timeout():
		return failf(timedOut, "Operation timed out after %d milliseconds with %d bytes received", time.Since(t.started).Milliseconds(), t.received)
	case errors.As(err, new(*tls.CertificateVerificationError)):
		return failf(badCertificate, "SSL certificate problem: %s", err)
	case errors.As(err, new(tls.RecordHeaderError)) || operation != nil && operation.Op == "remote error":
		return failf(tlsFailed, "%s", err)
	case errors.Is(err, io.ErrUnexpectedEOF):
		return failf(partialBody, "transfer closed with data remaining to read")
	case errors.Is(err, io.EOF):
		return failf(emptyReply, "Empty reply from server")
	case t.response != nil && t.received > 0 || errors.Is(err, syscall.ECONNRESET):
		return failf(cannotReceive, "Recv failure: %s", err)
	}
	return failf(cannotConnect, "Failed to connect to %s port %s: %s", t.url.Hostname(), cmp.Or(t.url.Port(), defaultPort(t.url)), err)
}

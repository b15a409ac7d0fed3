package netcmd

import (
	"bytes"
	"cmp"
	"context"
	"crypto/tls"
	"errors"
	"fmt"
	"io"
	"mime"
	"net/http"
	"net/url"
	"os"
	"path"
	"slices"
	"strconv"
	"strings"
	"syscall"
	"time"

	"github.com/sandhost/sandhost/runtimes/vsh/command"
	"github.com/sandhost/sandhost/runtimes/vsh/internal/gnu"
	"github.com/sandhost/sandhost/workspace"
)

const wgetHelp = `Usage: wget [OPTION]... URL...
Download files, as far as this shell's network options allow.
  -O, --output-document FILE   -P, --directory-prefix DIR   -i, --input-file FILE
  -c, --continue   -nc, --no-clobber   --content-disposition   --content-on-error   --spider
  -q, --quiet   -nv, --no-verbose   -S, --server-response
  --header 'NAME: VALUE'   -U, --user-agent S   --referer URL   --user NAME   --password S
  --post-data DATA   --post-file FILE   --method METHOD   --body-data DATA   --body-file FILE
  -T, --timeout SECONDS   --connect-timeout SECONDS   --read-timeout SECONDS
  -t, --tries N   --waitretry SECONDS   --retry-connrefused   --max-redirect N   --no-check-certificate
`

const wgetFlags = "O|output-document= P|directory-prefix= i|input-file= c|continue no-clobber content-disposition content-on-error spider " +
	"q|quiet v|verbose no-verbose n= S|server-response header= U|user-agent= referer= user|http-user= password|http-password= " +
	"post-data= post-file= method= body-data= body-file= T|timeout= connect-timeout= read-timeout= " +
	"t|tries= waitretry= retry-connrefused max-redirect= no-check-certificate h|help V|version " +
	// These ask for what happens anyway, or for a progress bar, which needs a terminal.
	"auth-no-challenge no-proxy no-hsts show-progress progress="

// The exit codes of wget. Of several, the lowest counts.
const wgetGeneric, wgetUsage, wgetFile, wgetNetwork, wgetTLS, wgetAuth, wgetServer = 1, 2, 3, 4, 5, 6, 8

// wget is one run of the command.
type wget struct {
	*command.Call
	command.Flags
	client  *http.Client
	numbers map[string]float64
	body    []byte
	// document is where -O sends every download.
	document io.Writer
}

func (o Options) wget(call *command.Call) (err error) {
	w := &wget{Call: call, numbers: map[string]float64{"t": 20, "waitretry": 10, "max-redirect": maxRedirects}}
	if err := w.parse(); err != nil {
		return err
	} else if asked := w.Last("h", "V"); asked != "" {
		_, err = io.WriteString(w.Stdout, map[string]string{"h": wgetHelp, "V": "GNU Wget 1.21.3 (Sandhost's virtual shell, compatible)\n"}[asked])
		return err
	}
	if len(w.Operands) == 0 {
		w.Warnf("missing URL; see --help")
		return command.Exit(wgetGeneric)
	}
	client, closeClient := o.Client(w.Has("no-check-certificate"), w.timeout("connect-timeout"))
	defer closeClient()
	checkRedirect := client.CheckRedirect
	w.client, client.CheckRedirect = client, func(r *http.Request, via []*http.Request) error {
		w.showResponse(r.Response)
		if float64(len(via)) > min(w.numbers["max-redirect"], maxRedirects) {
			return failf(wgetServer, "%d redirections exceeded.", len(via)-1)
		}
		return checkRedirect(r, via)
	}
	if name, given := w.Value("O"); name == "-" {
		w.document = w.Stdout
	} else if given && !w.Has("c", "no-clobber", "spider") {
		f, err := w.Create(name)
		if err != nil {
			w.Warnf("%s", command.Describe(err))
			return command.Exit(wgetGeneric)
		}
		defer f.Close()
		w.document = f
	}
	code := 0
	for _, address := range w.Operands {
		err := w.fetchWithRetries(address)
		f, failed := errors.AsType[*failure](err)
		if w.Err() != nil || err != nil && !failed {
			return cmp.Or(w.Err(), err)
		} else if failed {
			w.logf("%s\n", f.text)
			code = min(cmp.Or(code, f.code), f.code)
		}
	}
	return command.Exit(code)
}

func (w *wget) parse() (err error) {
	if w.Flags, err = command.ParseFlags(wgetFlags, w.Args[1:]); err != nil {
		return fmt.Errorf("%w (%s)", err, gnu.RealPrograms)
	}
	for i, flag := range w.List {
		switch flag.Name {
		case "n":
			if w.List[i].Name = map[string]string{"v": "no-verbose", "c": "no-clobber"}[flag.Value]; w.List[i].Name == "" {
				return fmt.Errorf("the option '-n%s' is not supported; see --help", flag.Value)
			}
		case "T", "connect-timeout", "read-timeout", "t", "waitretry", "max-redirect":
			if w.numbers[flag.Name], err = strconv.ParseFloat(flag.Value, 64); err != nil || !(w.numbers[flag.Name] >= 0) {
				return fmt.Errorf("%s: Invalid number '%s'", flag.Name, flag.Value)
			}
		case "header":
			if !strings.Contains(flag.Value, ":") {
				return fmt.Errorf("--header: Invalid header '%s'", flag.Value)
			}
		case "post-data", "body-data":
			w.body = []byte(flag.Value)
		case "post-file", "body-file":
			w.body, err = w.ReadFile(flag.Value)
		case "i":
			var list []byte
			if list, err = w.ReadFile(flag.Value); err == nil {
				err = w.Reserve(10 * int64(len(list)))
			}
			if err == nil {
				w.Operands = append(w.Operands, strings.Fields(strings.TrimPrefix(string(list), "\ufeff"))...)
			}
		}
		if err != nil {
			return err
		}
	}
	if w.Has("body-data", "body-file") && !w.Has("method") {
		return errors.New("--body-data and --body-file need --method")
	}
	return nil
}

func (w *wget) timeout(name string) time.Duration {
	return time.Duration(min(w.numbers[w.Last("T", name)], 1e9) * float64(time.Second))
}

func (w *wget) logf(format string, args ...any) {
	if w.Last("q", "v", "no-verbose") != "q" {
		_, _ = fmt.Fprintf(w.Stderr, format, args...) // there is nowhere else to say it
	}
}

func (w *wget) showResponse(r *http.Response) {
	if !w.Has("S") {
		if w.Last("v", "no-verbose") != "no-verbose" {
			w.logf("HTTP request sent, awaiting response... %s\n", r.Status)
		}
		return
	}
	head := bytes.NewBufferString(r.Proto + " " + r.Status + "\n")
	_ = r.Header.Write(head) // a buffer takes all
	for line := range strings.Lines(head.String()) {
		_, _ = fmt.Fprintf(w.Stderr, "  %s\n", strings.TrimSpace(line)) // there is nowhere else to say it
	}
}

// download is the fetching of one URL, which a retry takes up where it stopped.
type download struct {
	*wget
	url  *url.URL
	name string
	out  io.Writer
	file workspace.File
	// written is how much of the content the output has.
	written int64
}

func (w *wget) fetchWithRetries(address string) (err error) {
	if !strings.Contains(address, "://") {
		address = "http://" + address
	}
	d := &download{wget: w, out: w.document}
	if d.url, err = url.Parse(strings.ReplaceAll(address, " ", "%20")); err != nil || defaultPort(d.url) == "" || d.url.Host == "" {
		return failf(wgetGeneric, "%s: Invalid URL, or a scheme other than http and https.", address)
	}
	d.choose(d.url.Path)
	if d.out == nil {
		if info, err := w.FS.Stat(w.Path(d.name)); err == nil && w.Has("no-clobber") {
			w.logf("File '%s' already there; not retrieving.\n", d.name)
			return nil
		} else if err == nil && w.Has("c") {
			d.written = info.Size()
		}
	}
	defer func() {
		if d.file != nil {
			err = cmp.Or(err, d.file.Close())
		}
	}()
	for try := 1.0; ; try++ {
		err := d.fetch()
		var timeout interface{ Timeout() bool }
		switch {
		case err == nil || errors.As(err, new(*failure)) || errors.Is(err, syscall.EPIPE):
			return err
		case errors.As(err, new(refusal)):
			w.Warnf("%v", err) // even under -q, which would hide that the rules are the cause
			return failf(wgetNetwork, "Giving up.")
		case errors.As(err, new(*tls.CertificateVerificationError)):
			return failf(wgetTLS, "ERROR: %v", err)
		}
		temporary := errors.As(err, &timeout) && timeout.Timeout() || errors.Is(err, syscall.ECONNREFUSED) && w.Has("retry-connrefused") ||
			slices.ContainsFunc([]error{io.EOF, io.ErrUnexpectedEOF, syscall.ECONNRESET}, func(e error) bool { return errors.Is(err, e) })
		if !temporary || w.numbers["t"] > 0 && try >= w.numbers["t"] {
			return failf(wgetNetwork, "failed: %v.", err)
		}
		select {
		case <-w.Context.Done():
			return w.Err()
		case <-time.After(time.Duration(min(try, w.numbers["waitretry"]) * float64(time.Second))):
		}
	}
}

// choose names the file after the last part of a path, unless -O does.
func (d *download) choose(from string) {
	if _, d.name = path.Split(from); d.name == "" || d.name == "." || d.name == ".." {
		d.name = "index.html"
	}
	if d.url.RawQuery != "" && from == d.url.Path {
		d.name += "?" + strings.ReplaceAll(d.url.RawQuery, "/", "%2F")
	}
	if name, given := d.Value("O"); given {
		d.name = name
	} else if dir, given := d.Value("P"); given {
		d.name = path.Join(dir, d.name)
	}
}

func (d *download) request(ctx context.Context) (*http.Request, error) {
	method, _ := d.Value("method")
	if d.Has("post-data", "post-file") {
		method = cmp.Or(method, http.MethodPost)
	} else if d.Has("spider") {
		method = cmp.Or(method, http.MethodHead)
	}
	r, err := http.NewRequestWithContext(ctx, strings.ToUpper(method), d.url.String(), bytes.NewReader(d.body))
	if err != nil {
		return nil, failf(wgetUsage, "%v", err)
	}
	r.Header = http.Header{"User-Agent": {"Wget/1.21.3"}, "Accept": {"*/*"}, "Accept-Encoding": {"identity"}}
	if d.body != nil {
		r.Header.Set("Content-Type", "application/x-www-form-urlencoded")
	}
	if d.written > 0 {
		r.Header.Set("Range", fmt.Sprintf("bytes=%d-", d.written))
	}
	for _, flag := range d.List {
		switch flag.Name {
		case "U":
			r.Header.Set("User-Agent", flag.Value)
		case "referer":
			r.Header.Set("Referer", flag.Value)
		case "user":
			password, _ := d.Value("password")
			r.SetBasicAuth(flag.Value, password)
		case "header":
			name, value, _ := strings.Cut(flag.Value, ":")
			r.Header.Set(name, strings.TrimSpace(value))
		}
	}
	r.Host = cmp.Or(r.Header.Get("Host"), r.Host)
	return r, nil
}

func (d *download) fetch() error {
	ctx, cancel := context.WithCancelCause(d.Context)
	defer cancel(nil)
	readTimeout := cmp.Or(d.timeout("read-timeout"), 15*time.Minute)
	idle := time.AfterFunc(readTimeout, func() { cancel(context.DeadlineExceeded) })
	defer idle.Stop()
	request, err := d.request(ctx)
	if err != nil {
		return err
	}
	r, err := d.client.Do(request)
	if err != nil {
		return cmp.Or(context.Cause(ctx), errors.Unwrap(err))
	}
	defer r.Body.Close()
	d.showResponse(r)
	var verdict error
	switch {
	case r.StatusCode == http.StatusRequestedRangeNotSatisfiable && d.written > 0:
		d.logf("The file is already fully retrieved; nothing to do.\n")
		return nil
	case r.StatusCode == http.StatusUnauthorized:
		verdict = failf(wgetAuth, "Username/Password Authentication Failed.")
	case r.StatusCode >= http.StatusMultipleChoices:
		verdict = failf(wgetServer, "ERROR %d: %s.", r.StatusCode, http.StatusText(r.StatusCode))
	}
	if d.Has("spider") || verdict != nil && !d.Has("content-on-error") {
		return verdict
	}
	if err := d.open(r); err != nil {
		return failf(wgetFile, "%s", command.Describe(err))
	}
	skip := d.written // a server that knows no ranges starts again
	if r.StatusCode == http.StatusPartialContent {
		skip = 0
	}
	for buf := make([]byte, 32<<10); ; {
		idle.Reset(readTimeout)
		n, readErr := r.Body.Read(buf)
		idle.Stop()
		fresh := buf[min(skip, int64(n)):n]
		skip, d.written = max(skip-int64(n), 0), d.written+int64(len(fresh))
		if _, err := d.out.Write(fresh); errors.Is(err, syscall.EPIPE) {
			return err
		} else if err != nil {
			return failf(wgetFile, "Cannot write to '%s' (%s).", d.name, command.Reason(err))
		}
		if errors.Is(readErr, io.EOF) {
			d.logf("'%s' saved [%d]\n", d.name, d.written)
			return verdict
		} else if err := cmp.Or(context.Cause(ctx), readErr); err != nil {
			return err
		}
	}
}

// open makes the file. One that exists is left alone, and the new one gets a number.
func (d *download) open(r *http.Response) (err error) {
	if d.out != nil {
		return nil
	}
	if _, details, _ := mime.ParseMediaType(r.Header.Get("Content-Disposition")); d.Has("content-disposition") && d.written == 0 {
		d.choose(cmp.Or(details["filename"], r.Request.URL.Path))
	}
	if dir, given := d.Value("P"); given {
		_ = d.FS.MkdirAll(d.Path(dir), 0o777&^d.Umask) // creating the file says what is wrong
	}
	flag, plain := os.O_WRONLY|os.O_CREATE|os.O_EXCL, d.name
	if d.Has("c") {
		flag = os.O_WRONLY | os.O_CREATE | os.O_APPEND
	}
	for n := 1; d.Err() == nil; d.name, n = plain+"."+strconv.Itoa(n), n+1 {
		f, err := d.OpenFile(d.name, flag)
		if err == nil {
			d.file, d.out = f, f
		}
		if !errors.Is(err, os.ErrExist) {
			return err
		}
	}
	return d.Err()
}

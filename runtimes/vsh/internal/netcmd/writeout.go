package netcmd

import (
	"cmp"
	"context"
	"crypto/tls"
	"encoding/json"
	"fmt"
	"io"
	"net/http"
	"net/http/httptrace"
	"strings"
	"time"
)

// timed returns a context in which a request notes when each phase of connecting ends.
func (t *transfer) timed(ctx context.Context) context.Context {
	mark := func(phase int) { t.phases[phase].Store(int64(time.Since(t.started))) }
	return httptrace.WithClientTrace(ctx, &httptrace.ClientTrace{
		DNSDone: func(httptrace.DNSDoneInfo) { mark(0) }, ConnectDone: func(string, string, error) { mark(1) },
		TLSHandshakeDone: func(tls.ConnectionState, error) { mark(2) }, GotConn: func(httptrace.GotConnInfo) { mark(3) },
	})
}

// variables returns what -w can print.
func (t *transfer) variables(f *failure) map[string]any {
	r, total := &http.Response{}, time.Since(t.started).Seconds()
	if t.response != nil {
		r = t.response
	}
	f = cmp.Or(f, &failure{})
	v := map[string]any{
		"http_code": r.StatusCode, "response_code": r.StatusCode, "content_type": r.Header.Get("Content-Type"), "method": t.method,
		"http_version": strings.TrimSuffix(fmt.Sprintf("%d.%d", r.ProtoMajor, r.ProtoMinor), ".0"), "url": t.address, "url_effective": t.address,
		"redirect_url": "", "filename_effective": "", "num_redirects": t.redirects, "exitcode": f.code, "errormsg": f.text,
		"size_download": t.received, "size_header": t.headBytes, "size_upload": len(t.content.body),
		"time_total": total, "time_starttransfer": t.firstByte.Seconds(), "speed_download": int64(float64(t.received) / max(total, 1e-6)),
	}
	for i, name := range []string{"time_namelookup", "time_connect", "time_appconnect", "time_pretransfer"} {
		v[name] = time.Duration(t.phases[i].Load()).Seconds()
	}
	if t.url != nil {
		v["url_effective"], v["scheme"] = t.url.String(), strings.ToUpper(t.url.Scheme)
	}
	if next := t.location(); next != nil {
		v["redirect_url"] = next.String()
	}
	if t.out.name != "-" {
		v["filename_effective"] = t.out.name
	}
	return v
}

func (t *transfer) writeOut(f *failure) (err error) {
	format, _ := t.Value("w")
	if name, fromFile := strings.CutPrefix(format, "@"); fromFile {
		format, err = t.read(name)
	}
	variables, to := t.variables(f), t.Stdout
	for format != "" && err == nil {
		text := format[:1]
		name, rest, closed := strings.Cut(format, "}")
		header, isHeader := strings.CutPrefix(name, "%header{")
		name, isVariable := strings.CutPrefix(name, "%{")
		switch value := variables[name]; {
		case !closed || !isHeader && !isVariable:
			rest = format[1:]
			if plain, escaped := map[string]string{`\n`: "\n", `\r`: "\r", `\t`: "\t", "%%": "%"}[format[:min(2, len(format))]]; escaped {
				text, rest = plain, format[2:]
			}
		case isHeader:
			if text = ""; t.response != nil {
				text = t.response.Header.Get(header)
			}
		case name == "stdout":
			text, to = "", t.Stdout
		case name == "stderr":
			text, to = "", t.Stderr
		case name == "json":
			encoded, _ := json.Marshal(variables) // numbers and strings
			text = string(encoded)
		case value == nil:
			text = ""
			t.Warnf("unknown --write-out variable: '%s'", name)
		case strings.HasSuffix(name, "_code"):
			text = fmt.Sprintf("%03d", value)
		case strings.HasPrefix(name, "time_"):
			text = fmt.Sprintf("%.6f", value)
		default:
			text = fmt.Sprint(value)
		}
		_, err = io.WriteString(to, text)
		format = rest
	}
	return err
}

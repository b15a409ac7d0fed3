package sandboxes_test

import (
	"strings"
	"testing"

	"github.com/sandhost/sandhost/test/harness"
)

func TestTheAuthorityComesWithTheFirstSecret(t *testing.T) {
	t.Parallel()
	harness.Need(t, "curl", "wget")
	// Without CURL_CA_BUNDLE and SSL_CERT_FILE, an open shell has only the system's files.
	const api, plain = "https://api.sandhost.test/", "env -u SSL_CERT_FILE -u CURL_CA_BUNDLE "
	s := start(t, harness.Options{Env: namedSite(t, showsKey)})
	s.ImportSystem(t, harness.Debian)
	network := J{"secrets": []J{{"host": "api.sandhost.test", "header": "X-Key", "value": apiKey}}}
	addSecret := func(t *testing.T, b box) {
		t.Helper()
		s.Post(t, b.api("/v1/shell/sessions/create"), J{"id": "open"}).OK()
		s.Do(t, "PATCH", b.record(""), J{"network": network}).OK()
		s.Post(t, b.api("/v1/shell/exec"), J{"id": "open", "command": plain + "curl -sS " + api, "timeout": 300}).OK().Has("data.output", "true")
	}

	parallel(t, "no image", func(t *testing.T) {
		b := create(t, s, J{})
		b.cannot(t, "env | grep -e ^GRPC_DEFAULT -e ^JAVA_TOOL_OPTIONS=.*sandhost -e ^SYSTEM_WGETRC")
		addSecret(t, b)
		b.prints(t, "true", "wget -qO- %s", api)
	})
	parallel(t, "an image", func(t *testing.T) {
		b := create(t, s, J{"image": harness.Debian})
		b.cannot(t, "env | grep -e CERT -e _CA -e SSL")
		addSecret(t, b)
		b.prints(t, "true /run/sandhost/ca-bundle.pem", "echo $(sudo curl -sS %s) $(sudo printenv REQUESTS_CA_BUNDLE)", api)
		b.prints(t, "true", "sudo /usr/lib/apt/apt-helper download-file %s /tmp/got &>/tmp/log && cat /tmp/got || cat /tmp/log", api)
		b.runs(t, `openssl req -x509 -newkey ed25519 -nodes -keyout /tmp/key -subj /CN=own -out /usr/local/share/ca-certificates/own.crt &&
			update-ca-certificates && grep -qF "$(sed -n 2p /etc/ssl/certs/own.pem)" $REQUESTS_CA_BUNDLE`)
		b.prints(t, "true", "%scurl -sS %s", plain, api)

		line := strings.TrimSpace(b.runs(t, "sed -n 4p $SSL_CERT_FILE").Text("data.stdout"))
		b.fork(t).cannot(t, "grep -rqF '"+line+"' /etc")
	})
}

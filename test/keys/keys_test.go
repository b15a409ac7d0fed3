// Package keys_test tests how teams are admitted: by keys, and by a JWT's claim.
package keys_test

import (
	"crypto/rand"
	"crypto/rsa"
	"crypto/x509"
	"encoding/pem"
	"errors"
	"io"
	"net"
	"net/http"
	"path/filepath"
	"regexp"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/golang-jwt/jwt/v5"
	"github.com/gorilla/websocket"

	"github.com/sandhost/sandhost/test/harness"
)

type J = harness.J

const (
	token   = "the-operator's-token"
	teams   = "[teams.red]\n[teams.blue]\n"
	audited = "[server]\naudit_log = \"audit.log\"\n"
)

func must[T any](value T, err error) T {
	if err != nil {
		panic(err)
	}
	return value
}

func as(credential string) []string { return []string{"Authorization", "Bearer " + credential} }

func whoIs(t *testing.T, s *harness.Server, credential string) harness.Reply {
	t.Helper()
	return s.Do(t, "GET", "/auth", nil, as(credential)...)
}

func newKey(t *testing.T, s *harness.Server, team string) (key, id string) {
	t.Helper()
	made := s.Post(t, "/v1/keys", J{"team": team}).OK(J{"team": team})
	return made.Text("data.key"), made.Text("data.id")
}

func TestKeys(t *testing.T) {
	t.Parallel()
	s := harness.Start(t, harness.Options{Token: token, Config: audited + teams, Args: []string{"--log-level", "debug"}})
	key, id := newKey(t, s, "red")
	whoIs(t, s, key).Has("team", "red").Has("subject", id)
	s.Do(t, "GET", "/auth?api_key="+key, nil, "Authorization", "").Has("team", "red")
	s.Post(t, "/v1/keys", J{"team": "green"}).Fails(422, "green")
	s.Post(t, "/v1/keys", J{}).Fails(422)
	s.Do(t, "POST", "/v1/keys", J{"team": "red"}, as(key)...).Fails(403)
	s.Do(t, "GET", "/v1/keys", nil, as(key)...).Fails(403)
	s.Do(t, "DELETE", "/v1/keys/"+id, nil, as(key)...).Fails(403)
	s.Do(t, "DELETE", "/v1/keys/"+key, nil).Fails(404)

	s.Do(t, "POST", "/v1/keys", J{"team": "red"}, "X-Request-Id", "make-1").OK()
	s.Do(t, "DELETE", "/v1/keys/key-absent", nil, "X-Request-Id", "revoke-1").Fails(404)
	audit := harness.ReadFile(t, s.Dir, "audit.log")
	for _, record := range []string{`"create_key".*"team":"red".*"request_id":"make-1"`, `"revoke_key".*"request_id":"revoke-1".*"error"`} {
		if !regexp.MustCompile(record).MatchString(audit) {
			t.Errorf("no record matches %s:\n%s", record, audit)
		}
	}

	cli := func(args ...string) string {
		cmd := harness.Command(t, s.Dir, append(append([]string{"key"}, args...), "--url", s.URL)...)
		cmd.Env = append(cmd.Env, "AUTH_TOKEN="+token)
		return strings.TrimSpace(string(must(cmd.Output())))
	}
	blue := cli("create", "blue", "--name", "nightly build", "-q")
	whoIs(t, s, blue).Has("team", "blue")
	harness.Contains(t, cli("list"), id, "nightly build")
	harness.Contains(t, cli("revoke", cli("list", "--team", "blue", "-q")), "Revoked")
	whoIs(t, s, blue).Fails(401, "revoked")
	whoIs(t, s, key).Has("team", "red")

	harness.Contains(t, s.Reload(t, audited+"[teams.blue]"), `removed team "red"`)
	whoIs(t, s, key).Fails(401, `team "red"`)

	file := filepath.Join(s.DataDir, "keys.json")
	for what, text := range map[string]string{"list": string(s.Get(t, "/v1/keys").OK().Body), "audit log": audit, "file": harness.ReadFile(t, file), "log": s.Log()} {
		if strings.Contains(text, key) {
			t.Errorf("the key is in the %s", what)
		}
	}
	for cause, content := range map[string]string{"format 2": `{"format": 2}`, "damaged": `{"format": 1, "keys": [`} {
		harness.WriteFile(t, file, content)
		s.Get(t, "/v1/keys").Fails(503, cause)
		s.Post(t, "/v1/keys", J{"team": "blue"}).Fails(503, cause)
		whoIs(t, s, key).Fails(503)
		if harness.ReadFile(t, file) != content {
			t.Error("a file that could not be read was overwritten")
		}
	}
}

// testRevocation revokes, on one server, a key that is in use on another or the same.
func testRevocation(t *testing.T, operator, used *harness.Server) {
	key, id := newKey(t, operator, "red")
	other, _ := newKey(t, operator, "red")
	base := "/sandboxes/" + operator.Do(t, "POST", "/v1/sandboxes", J{}, as(key)...).OK().Text("data.id")
	exec := func(credential, command string) harness.Reply {
		return used.Do(t, "POST", base+"/v1/bash/exec", J{"command": command, "timeout": 90}, as(credential)...)
	}
	large := strings.TrimSpace(exec(key, "truncate -s 1G large; realpath large").OK().Text("data.stdout"))
	ticket := func() string { return operator.Do(t, "POST", "/tickets", nil, as(key)...).Text("ticket") }
	unspent := ticket()

	socket, response, err := websocket.DefaultDialer.Dial("ws"+strings.TrimPrefix(used.URL, "http")+base+"/v1/shell/ws?ticket="+ticket(), nil)
	if err != nil {
		t.Fatal(err)
	}
	defer response.Body.Close()
	defer socket.Close()
	stream, err := http.DefaultClient.Do(used.Request(t, "GET", base+"/v1/file/download?path="+large, nil, as(key)...))
	if err != nil || stream.StatusCode != http.StatusOK {
		t.Fatal(stream, err)
	}
	defer stream.Body.Close()
	var waiting sync.WaitGroup
	waiting.Go(func() { exec(key, "touch begun; sleep 90").Fails(401, "revoked") })
	exec(other, "until [ -e begun ]; do sleep 0.1; done").OK()

	operator.Do(t, "DELETE", "/v1/keys/"+id, nil).OK(J{"id": id})
	whoIs(t, used, key).Fails(401, "revoked")
	used.Do(t, "GET", "/auth?ticket="+unspent, nil, "Authorization", "").Fails(401, "revoked")
	waiting.Wait()
	if _, err := io.Copy(io.Discard, stream.Body); err == nil {
		t.Error("the download went on to its end")
	}
	for _ = socket.SetReadDeadline(time.Now().Add(time.Minute)); err == nil; {
		_, _, err = socket.ReadMessage()
	}
	if timeout, ok := errors.AsType[net.Error](err); ok && timeout.Timeout() {
		t.Error("the WebSocket stayed open")
	}
	exec(other, "echo still").OK(J{"stdout": "still\n"})
}

func TestRevokingEndsWhatIsOpen(t *testing.T) {
	t.Parallel()
	s := harness.Start(t, harness.Options{Token: token, Config: teams, Isolation: harness.Namespace})
	testRevocation(t, s, s)
}

func startReplica(t *testing.T, addresses string, number int, env ...string) *harness.Server {
	return harness.Start(t, harness.Options{
		Token: token, Config: teams, Isolation: harness.Namespace, Args: []string{"--listen", harness.ReplicaAddress(addresses, number)},
		Env: append(env, "SANDHOST_PEERS=http://"+addresses, "SANDHOST_REPLICAS=2", harness.ReplicaAddress("SANDHOST_REPLICA={n}", number)),
	})
}

func TestReplicasShareAFile(t *testing.T) {
	t.Parallel()
	addresses, shared := harness.ReplicaAddresses(t), "SANDHOST_KEYS_FILE="+filepath.Join(t.TempDir(), "shared", "keys.json")
	replicas := []*harness.Server{startReplica(t, addresses, 0, shared), startReplica(t, addresses, 1, shared)}
	var writers sync.WaitGroup
	for i := range 20 {
		writers.Go(func() {
			key, _ := newKey(t, replicas[i%2], "blue")
			whoIs(t, replicas[1-i%2], key).Has("team", "blue")
		})
	}
	writers.Wait()
	if count := replicas[0].Get(t, "/v1/keys").OK().Len("data.keys"); count != 20 {
		t.Errorf("%d of 20 keys were kept", count)
	}
	testRevocation(t, replicas[0], replicas[1])
}

func TestAReplicaMakesNoKeyOfItsOwn(t *testing.T) {
	t.Parallel()
	startReplica(t, harness.ReplicaAddresses(t), 0).Post(t, "/v1/keys", J{"team": "red"}).Fails(409, "auth.keys_file")
}

func TestTeamsNeedAuthentication(t *testing.T) {
	t.Parallel()
	s := harness.Start(t, harness.Options{})
	s.Configure(t, teams)
	for _, command := range []string{"reload", "check", "serve"} {
		output, err := s.CLI(t, command)
		if harness.Contains(t, output, "refusing [teams] without authentication"); err == nil {
			t.Errorf("%s succeeded", command)
		}
	}
}

func TestAJWTNamesItsTeam(t *testing.T) {
	t.Parallel()
	private := must(rsa.GenerateKey(rand.Reader, 2048))
	env := []string{"JWT_PUBLIC_KEY=" + string(pem.EncodeToMemory(&pem.Block{Type: "PUBLIC KEY", Bytes: must(x509.MarshalPKIXPublicKey(&private.PublicKey))}))}
	signed := func(claims jwt.MapClaims) string {
		return must(jwt.NewWithClaims(jwt.SigningMethodRS256, claims).SignedString(private))
	}
	s, red := harness.Start(t, harness.Options{Env: env}), signed(J{"team": "red"})
	s.Do(t, "GET", "/v1/keys", nil, as(red)...).OK() // with no teams, it is the operator's
	early := s.Do(t, "POST", "/tickets", nil, as(red)...).Text("ticket")

	s.Reload(t, teams)
	s.Get(t, "/auth?ticket="+early).Fails(401)
	whoIs(t, s, red).Has("team", "red")
	s.Do(t, "GET", "/v1/keys", nil, as(red)...).Fails(403)
	for _, claims := range []J{{}, {"taem": "red"}, {"team": "Red"}, {"team": ""}, {"team": nil}, {"team": 1}, {"team": []string{"red"}}} {
		whoIs(t, s, signed(claims)).Fails(401, "team")
	}
	harness.Contains(t, s.Reload(t, ""), "no team is left")
	whoIs(t, s, red).Fails(401)
	s.Stop(t)
	restarted := harness.Start(t, harness.Options{Env: env, Args: []string{"--data-dir", s.DataDir}})
	whoIs(t, restarted, red).Fails(401, "no longer has teams")
	restarted.Do(t, "GET", "/v1/keys", nil, as(signed(J{"sub": "operator"}))...).OK()

	named := harness.Start(t, harness.Options{Env: env, Config: `auth.jwt_team_claim = "org"`})
	whoIs(t, named, red).Fails(401, `"org"`)
	named.Reload(t, "auth.jwt_team_claim = \"org\"\n"+teams)
	whoIs(t, named, signed(J{"org": "blue", "team": "red"})).Has("team", "blue")
}

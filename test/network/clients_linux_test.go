package network_test

import (
	"fmt"
	"net"
	"os"
	"os/exec"
	"path/filepath"
	"syscall"
	"testing"

	"github.com/sandhost/sandhost/test/harness"
)

const (
	coordinates = "<groupId>test</groupId><artifactId>parent</artifactId><version>1</version>"
	parentPOM   = "<project><modelVersion>4.0.0</modelVersion>" + coordinates + "<packaging>pom</packaging></project>"
	childPOM    = "<project><modelVersion>4.0.0</modelVersion><parent>" + coordinates + "<relativePath/></parent><artifactId>child</artifactId></project>"
	mirror      = "<settings><mirrors><mirror><id>m</id><mirrorOf>*</mirrorOf><url>http://%s/</url></mirror></mirrors></settings>"

	javaClient = `class Get {
	public static void main(String[] args) throws Exception {
		System.out.write(java.net.URI.create(args[0]).toURL().openStream().readAllBytes());
		System.out.flush();
	}
}`
	aiohttpClient = `import aiohttp, asyncio, ssl, sys
async def main() -> None:
    async with aiohttp.ClientSession() as session, session.get(sys.argv[1], ssl=ssl.create_default_context(cafile="/tmp/ca.pem")) as reply:
        print(await reply.text())
asyncio.run(main())
`
	fetch = `NODE_EXTRA_CA_CERTS=/tmp/ca.pem %s -e 'fetch("https://%s").then(r => r.text()).then(console.log)'`
)

func node22(t *testing.T) string {
	t.Helper()
	program, err := filepath.EvalSymlinks(harness.Tools("node22", "bin", "node"))
	if err != nil {
		harness.Missing(t, "Node.js 22 in .tools/node22")
	}
	return program
}

// mountNode22 is a line of [sandbox].
func mountNode22() string {
	folder, err := filepath.EvalSymlinks(harness.Tools("node22"))
	if err != nil {
		return ""
	}
	return fmt.Sprintf("mounts = [%q]\n", folder)
}

// Each client has the variables that the sandbox gives it, and takes no notice of the proxy's.
func testClients(t *testing.T, s *harness.Server, n *internet) {
	b := create(t, s, allowing(allowed))
	b.put(t, "/tmp/ca.pem", n.certificate)
	const hello = "hello from " + allowed

	t.Run("Java", func(t *testing.T) {
		harness.Need(t, "java", "javac")
		b.put(t, "/tmp/Get.java", javaClient)
		b.prints(t, hello, "javac -d /tmp /tmp/Get.java && java -cp /tmp Get http://%s/", allowed)
		b.fails(t, "UnknownHostException", "java -cp /tmp Get http://%s/", other)
	})
	t.Run("Maven", func(t *testing.T) {
		harness.Need(t, "mvn")
		b.put(t, "/tmp/child/pom.xml", childPOM)
		const validate = "cd /tmp/child && echo '" + mirror + "' >settings.xml && mvn -B -q -s settings.xml -Dmaven.repo.local=/tmp/%[1]s validate"
		b.prints(t, parentPOM, validate+" &>/tmp/log && cat /tmp/%[1]s/test/parent/1/parent-1.pom", allowed)
		b.fails(t, "transfer failed for http://"+other, validate, other)
	})
	t.Run("fetch", func(t *testing.T) {
		harness.Need(t, "node")
		for _, node := range []string{"node", node22(t)} {
			b.prints(t, hello, fetch, node, allowed) // and no warning
			b.fails(t, "ENOTFOUND", fetch, node, other)
		}
	})
	t.Run("c-ares", func(t *testing.T) {
		harness.Need(t, "node")
		const resolve = `node -e 'dns.promises.%s("%s").then(r => console.log(r[0]), e => console.log(e.code))'`
		address := b.addressOf(t, allowed)
		b.prints(t, address, resolve, "resolve4", allowed)
		b.prints(t, allowed, resolve, "reverse", address)
		b.prints(t, "ENODATA", resolve, "resolve6", allowed)
		b.prints(t, "ENODATA", resolve, "resolveSrv", allowed)
		b.prints(t, "ENOTFOUND", resolve, "resolveTxt", other)
	})
	t.Run("aiohttp", func(t *testing.T) {
		if exec.Command("/usr/bin/python3", "-c", "import aiohttp").Run() != nil {
			harness.Missing(t, "aiohttp in the system's Python")
		}
		b.put(t, "/tmp/get.py", aiohttpClient)
		b.prints(t, hello, "/usr/bin/python3 /tmp/get.py https://%s", allowed)
		b.fails(t, "Name or service not known", "/usr/bin/python3 /tmp/get.py https://%s", other)
	})
	t.Run("psql", func(t *testing.T) {
		harness.Need(t, "psql")
		startPostgres(t)
		const query = "psql -h %s -U tester -d postgres -Atc 'select 6 * 7'"
		b.prints(t, "42", query, allowed)
		b.fails(t, "could not translate host name", query, other)
	})
	t.Run("git over ssh", func(t *testing.T) {
		harness.Need(t, "git", "ssh", "ssh-keygen", sshd)
		dir := startSSH(t)
		b.put(t, "/tmp/key", harness.ReadFile(t, dir, "key"))
		const clone = "chmod 600 /tmp/key; GIT_SSH_COMMAND='ssh -F none -i /tmp/key -o StrictHostKeyChecking=no -o LogLevel=error' git clone -q tester@%s:%s/repo /tmp/clone-%[1]s"
		b.prints(t, "first", clone+" && git -C /tmp/clone-%[1]s log --format=%%s", allowed, dir)
		b.fails(t, "Could not resolve hostname", clone, other, dir)
	})
	if _, asked := n.lookedUp.Load(other); asked {
		t.Errorf("%s was looked up", other)
	}
}

// asTester runs a script in dir as a user named tester. PostgreSQL refuses to be root, and sshd needs a user with a shell.
func asTester(t *testing.T, dir, script string) *exec.Cmd {
	t.Helper()
	harness.WriteFile(t, filepath.Join(dir, "passwd"), "tester:*:1000:1000::"+dir+":/bin/sh\n")
	cmd := exec.Command("unshare", "--map-user=1000", "--map-group=1000", "--keep-caps", "--mount", "sh", "-ec", "mount --bind passwd /etc/passwd\n"+script)
	cmd.Dir = dir
	return cmd
}

func startPostgres(t *testing.T) {
	t.Helper()
	found, _ := filepath.Glob("/usr/lib/postgresql/*/bin/initdb")
	if len(found) == 0 {
		harness.Missing(t, "the PostgreSQL server")
	}
	dir, bin := harness.TempDir(t), filepath.Dir(found[0])
	if output, err := asTester(t, dir, bin+"/initdb --no-sync --no-locale -A trust data; echo 'host all all all trust' >data/pg_hba.conf").CombinedOutput(); err != nil {
		t.Fatalf("initdb: %v\n%s", err, output)
	}
	server := asTester(t, dir, "exec "+bin+"/postgres -D data -F -h '*' -k ''")
	if err := server.Start(); err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() {
		_ = server.Process.Signal(syscall.SIGINT)
		_ = server.Wait()
	})
	harness.Eventually(t, "PostgreSQL is ready", func() bool {
		return exec.Command(bin+"/pg_isready", "-h", "127.0.0.1", "-U", "tester").Run() == nil
	})
}

const sshd = "/usr/sbin/sshd"

// startSSH returns a folder with a repository, and the key that reaches it.
func startSSH(t *testing.T) string {
	t.Helper()
	dir := harness.TempDir(t)
	const prepare = "ssh-keygen -q -t ed25519 -N '' -f key; git init -q repo; git -C repo -c user.name=t -c user.email=t@t commit -q --allow-empty -m first"
	if output, err := asTester(t, dir, prepare).CombinedOutput(); err != nil {
		t.Fatalf("%v\n%s", err, output)
	}
	each := asTester(t, dir, "exec "+sshd+" -i -e -f /dev/null -h $PWD/key -o AuthorizedKeysFile=key.pub -o StrictModes=no -o LogLevel=error")
	serveTCP(t, 22, func(conn *net.TCPConn) {
		socket, err := conn.File()
		if err != nil {
			return
		}
		defer socket.Close()
		cmd := &exec.Cmd{Path: each.Path, Args: each.Args, Dir: dir, Stdin: socket, Stdout: socket, Stderr: os.Stderr}
		_ = cmd.Run() // the client reports a failure
	})
	return dir
}

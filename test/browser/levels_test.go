package browser_test

import (
	"testing"

	"github.com/sandhost/sandhost/test/harness"
)

func TestUnconfinedWithVariablesAPolicyAndNoToken(t *testing.T) {
	t.Parallel()
	b := box{Server: harness.Start(t, harness.Options{Browser: true, NoRace: true, Isolation: harness.None, Config: patient + "plugins.policy.config.deny = ['forbiddenCall']", Env: []string{
		"HOMEPAGE=data:text/html,<title>home</title>", "BROWSER_LANG=fr-FR", "BROWSER_USER_AGENT=An agent/1", "DISPLAY_WIDTH=900", "DISPLAY_HEIGHT=700",
		// Nothing else keeps this Chromium on loopback.
		"BROWSER_EXTRA_ARGS=--no-proxy-server '--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1'", "BROWSER_NO_SANDBOX=--no-sandbox",
	}})}
	info := b.info(t).OK(J{"user_agent": "An agent/1", "viewport.width": 900, "page_viewport.height": 700})
	b.do(t, "page/wait", J{"type": "function", "expression": "document.title === 'home' && navigator.language === 'fr-FR'"}).OK()
	b.checkPlaywright(t, info.Text("data.cdp_url"), b.serveSite(t))

	conn := dial(t, info.Text("data.cdp_url"))
	harness.Contains(t, converse(t, conn, `{"id": 1, "method": "Runtime.evaluate", "params": {"expression": "forbiddenCall()"}}`), "deny rule")
}

func TestGVisor(t *testing.T) {
	t.Parallel()
	harness.Runsc(t)
	b := box{Server: harness.Start(t, harness.Options{Token: token, Browser: true, NoRace: true, Isolation: "gvisor", Config: patient + `sandbox.network.mode = "none"`})}
	b.do(t, "page/navigate", J{"url": b.serveSite(t), "timeout": 90}).OK(J{"title": "A form"})
	b.do(t, "page/click", J{"selector": "#report"}).OK()
	harness.Contains(t, b.sh(t, "cat "+b.do(t, "page/wait", J{"type": "download", "timeout": 90}).OK().Text("data.path")), "1,2")
	harness.Contains(t, string(b.Get(t, "/v1/browser/screenshot").Body[:4]), "PNG")
}

func TestWhatIsMissingIsNamed(t *testing.T) {
	t.Parallel()
	harness.Need(t, "node")
	b := box{Server: harness.Start(t, harness.Options{NoRace: true, Env: []string{"SANDHOST_BROWSER_TOOLS=" + harness.TempDir(t)}})}
	b.info(t).Fails(503, "playwright-core", "sandhost setup")
	b.Reload(t, "plugins.browser.config.disabled = true")
	b.info(t).Fails(501, "DISABLE_BROWSER")
}

package manifest

import (
	"strings"
	"testing"
)

func TestBadSitesTokensAndSignaturesAreRefused(t *testing.T) {
	const route = "\n[[routes]]\nmethod = 'GET'\npath = '/a'\nhandler = 'h'\ninput.properties.path = {type = 'string'}\n"
	for text, want := range map[string]string{
		"sites.s = {}":                                                  "host or headers is required",
		"sites.s.host = '{sandbox}'":                                    "some fixed text",
		"sites.s.host = 'a.b'":                                          "first label",
		"sites.s = {host = 'a', missing_status = 502}":                  "needs sandbox_header",
		"sites.s.headers.Cookie = '*'":                                  "can choose a site",
		"token_headers = ['X-K']\nsites.s.headers.x-k = '*'":            "can choose a site",
		"token_query = ['path']" + route:                                "may not see a token",
		"env.'A B' = 'x'":                                               "name of a variable",
		"env.A = '{secret}'":                                            "{secret}",
		route + "site = 'absent'":                                       "no [sites.absent]",
		route + "signature = {query = 's', text = '{token}:{path}'}":    "after {token}",
		route + "visitor_header = 'X-V'":                                "among token_headers",
		"port_errors.body = '{'":                                        "must be JSON",
		route + "headers = ['*']":                                       "a family",
		route + "signature = {query = 's', text = '{path}'}":            "{token} once",
		route + "signature = {query = 's', text = '{token}:{another}'}": "must have {path}",
	} {
		if _, err := Parse("plugin.toml", []byte("name = 'p'\nabi = 1\n"+text)); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("%s\ngave %v, want %q", text, err, want)
		}
	}
}

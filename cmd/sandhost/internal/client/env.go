package client

import (
	"cmp"
	"context"
	"encoding/hex"
	"fmt"
	"maps"
	"net/url"
	"regexp"
	"slices"
	"strings"
)

// variableName is checked here too, as the lines go to eval and a server chose the names.
var variableName = regexp.MustCompile(`^[A-Za-z_][A-Za-z0-9_]*$`)

// PluginEnv returns the [env] table of a plugin that the server has.
func (c *Client) PluginEnv(ctx context.Context, plugin string) (variables map[string]string, err error) {
	err = c.call(ctx, "/v1/plugins/"+url.PathEscape(plugin)+"/env", nil, &variables)
	return variables, err
}

// PrintEnv prints a manifest's [env] table as export lines, with the server's address and token filled in.
func (c *Client) PrintEnv(plugin string, variables map[string]string) error {
	if len(variables) == 0 {
		return fmt.Errorf("the manifest of plugin %q has no [env]: its clients take no server's address from the environment", plugin)
	}
	token := cmp.Or(c.token, "none") // SDKs want a key, and a server with auth off ignores it
	fill := strings.NewReplacer("{url}", c.base.String(), "{host}", c.base.Host, "{token}", token, "{token_hex}", hex.EncodeToString([]byte(token)))
	var lines strings.Builder
	for _, name := range slices.Sorted(maps.Keys(variables)) {
		if !variableName.MatchString(name) {
			return fmt.Errorf("plugin %q names the variable %q, which a shell cannot export", plugin, name)
		}
		fmt.Fprintf(&lines, "export %s=%s\n", name, quoteIfNeeded(fill.Replace(variables[name])))
	}
	return emit(c.std.Out, []byte(lines.String()))
}

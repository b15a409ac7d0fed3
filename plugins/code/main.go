// Command code is the plugin behind /v1/code. It knows no language: it asks
// the host which plugin serves one, and passes that plugin's reply on.
package main

import (
	"cmp"
	"encoding/json"

	"github.com/sandhost/sandhost/abi"
	"github.com/sandhost/sandhost/abi/pdk"
)

// As in the schema of /v1/code/execute.
const defaultTimeout = 30

// contractMaxTimeout is the most that AIO Sandbox's clients accept as a language's max_timeout. Its details have the true one.
const contractMaxTimeout = 300

var settings struct {
	MaxTimeout int64 `json:"max_timeout"`
}

func init() {
	pdk.Settings(&settings)
	pdk.Route("execute", execute)
	pdk.Route("info", info)
}

func main() {}

func execute(t *pdk.Task, in abi.CodeRequest) (any, error) {
	if err := pdk.CheckTimeout("code", in.Timeout, settings.MaxTimeout); err != nil {
		return nil, err
	}
	language, err := pdk.Do(t, abi.LanguageFind, abi.LanguageArgs{Name: in.Language})
	if abi.CodeOf(err) == abi.CodeNotFound {
		return nil, pdk.Invalid("language", "%v", err)
	} else if err != nil {
		return nil, err
	}
	in.Language, in.Runtime, in.Stateful = language.Name, language.Runtime, in.Stateful || in.SessionID != ""
	in.Cell = nil // a client could make a session that never expires
	request, err := json.Marshal(in)
	if err != nil {
		return nil, err
	}
	call := abi.CallArgs{Plugin: language.Plugin, Handler: language.Handler, Stream: t.Request().Stream}
	reply, _, err := pdk.Exchange(t, abi.PluginCall, call, request)
	switch {
	case err != nil:
		return nil, err
	case reply.Streamed:
		return nil, passEvents(t, reply.Body.Handle)
	case call.Stream && reply.Status == 200:
		return nil, replyAsEvent(t, reply.Body)
	}
	return nil, t.ReplyJSON(reply.Status, pdk.LogText(reply.Body.Handle, 0, reply.Body.End, abi.AsRaw))
}

type languageInfo struct {
	Language       string  `json:"language"`
	Description    string  `json:"description"`
	RuntimeVersion *string `json:"runtime_version"`
	DefaultTimeout int     `json:"default_timeout"`
	MaxTimeout     int     `json:"max_timeout"`
	Details        details `json:"details"`
}

type details struct {
	Plugin     string   `json:"plugin"`
	Runtime    string   `json:"runtime,omitempty"`
	Aliases    []string `json:"aliases,omitempty"`
	Sessions   string   `json:"sessions,omitempty"`
	Available  bool     `json:"available"`
	Problem    string   `json:"problem,omitempty"`
	MaxTimeout int      `json:"max_timeout"`
}

type infoResult struct {
	Languages []languageInfo `json:"languages"`
}

func info(t *pdk.Task, _ struct{}) (infoResult, error) {
	list, err := pdk.Do(t, abi.LanguageList, abi.None{})
	maxTimeout := int(settings.MaxTimeout / 1000)
	result := infoResult{Languages: make([]languageInfo, len(list.Languages))}
	for i, l := range list.Languages {
		result.Languages[i] = languageInfo{
			Language: l.Name, Description: cmp.Or(l.Description, l.Name), DefaultTimeout: defaultTimeout, MaxTimeout: min(maxTimeout, contractMaxTimeout),
			Details: details{Plugin: l.Plugin, Runtime: l.Runtime, Aliases: l.Aliases, Sessions: l.Sessions, Available: l.Problem == "", Problem: l.Problem, MaxTimeout: maxTimeout},
		}
		if l.Version != "" {
			result.Languages[i].RuntimeVersion = &l.Version
		}
	}
	return result, err
}

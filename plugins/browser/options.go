package main

import (
	"encoding/json"
	"path"

	"github.com/sandhost/sandhost/abi"
	"github.com/sandhost/sandhost/abi/pdk"
)

// options is the Options of bridge/chromium.cjs. The plugin's settings give most of them.
type options struct {
	Executable string   `json:"executable"`
	Args       []string `json:"args"`
	NoSandbox  bool     `json:"no_sandbox"`
	Homepage   string   `json:"homepage"`
	Lang       string   `json:"lang"`
	UILang     string   `json:"ui_lang"`
	UserAgent  string   `json:"user_agent"`
	Width      int      `json:"width"`
	Height     int      `json:"height"`
	Downloads  string   `json:"downloads"`
	Timeout    int64    `json:"timeout"`
	urlLists
}

type urlLists struct {
	Blocklist []string `json:"url_blocklist"`
	Allowlist []string `json:"url_allowlist"`
}

type size struct {
	Width  int `json:"width"`
	Height int `json:"height"`
}

const (
	choicesKey    = "choices"
	choicesFormat = 1
)

// choices are what clients have set by /config and /restart. They last until the sandbox is deleted.
type choices struct {
	Format     int    `json:"format"`
	Resolution *size  `json:"resolution,omitempty"`
	Locale     string `json:"locale,omitempty"`
	urlLists
}

func loadChoices(t *pdk.Task) (c choices, _ error) {
	_, data, err := pdk.Exchange(t, abi.StoreGet, abi.KeyArgs{Key: choicesKey}, nil)
	if abi.CodeOf(err) == abi.CodeNotFound {
		return choices{Format: choicesFormat}, nil
	} else if err == nil {
		err = json.Unmarshal(data, &c)
	}
	if err == nil && c.Format != choicesFormat {
		err = pdk.Fail(500, "the browser's saved settings have the format %d, which is a later Sandhost's", c.Format)
	}
	return c, err
}

// changeChoicesLocked stores a change. The session's lock must be held.
func changeChoicesLocked(t *pdk.Task, change func(*choices)) error {
	c, err := loadChoices(t)
	if err != nil {
		return err
	}
	change(&c)
	data, err := json.Marshal(c)
	if err == nil {
		_, _, err = pdk.Exchange(t, abi.StorePut, abi.PutArgs{Key: choicesKey, Keep: true, Inherit: true}, data)
	}
	return err
}

// optionsFor returns the options of a sandbox's browser, as JSON.
func optionsFor(t *pdk.Task, sandbox abi.SandboxDetail) ([]byte, error) {
	c, err := loadChoices(t)
	if err != nil {
		return nil, err
	}
	o := settings.options
	// Chromium's own sandbox needs namespaces, which a confined sandbox may not make.
	o.NoSandbox, o.urlLists = sandbox.Isolation != "none" || settings.SandboxFlag != "", c.urlLists
	if !path.IsAbs(o.Downloads) {
		o.Downloads = path.Join(sandbox.Workspace, o.Downloads)
	}
	if c.Resolution != nil {
		o.Width, o.Height = c.Resolution.Width, c.Resolution.Height
	}
	if c.Locale != "" {
		o.Lang, o.UILang = c.Locale, c.Locale
	}
	return json.Marshal(o)
}

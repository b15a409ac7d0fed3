package grep

import (
	"errors"
	"io/fs"
	"maps"
	"path"
	"slices"
	"strconv"
	"strings"

	"github.com/sandhost/sandhost/runtimes/vsh/command"
)

// selection is rg's choice of files: globs, ignore files, types and hidden names, in that order.
type selection struct {
	call                 *command.Call
	globs, types         []rule
	onlyGlobs, onlyTypes bool
	hidden, plain, git   bool // plain is for .ignore and ownFile
	ownFile              string
	parents, needsRepo   bool
	maxSize              int64
	levels               []level
	outer                int // how many levels are for the folders above an operand
	extra                []rule
}

// GitIgnores follows the .gitignore files of a walk that another command makes.
type GitIgnores struct{ chosen selection }

// NewGitIgnores reads those files whether or not they are in a repository.
func NewGitIgnores(c *command.Call) *GitIgnores {
	return &GitIgnores{selection{call: c, git: true, hidden: true}}
}

// Enter reads a folder's rules, which hold until [GitIgnores.Leave].
func (g *GitIgnores) Enter(dir string) error { return g.chosen.enter(dir + "/") }

// Leave undoes the last [GitIgnores.Enter].
func (g *GitIgnores) Leave() { g.chosen.leave() }

// Ignores is for an entry of the folder that was last entered.
func (g *GitIgnores) Ignores(entry fs.DirEntry) bool { return !g.chosen.wanted(entry.Name(), entry) }

// level has the ignore rules of one folder.
type level struct {
	dir        string // absolute, with a final slash
	plain, git []rule
	repository bool
}

func (s *selection) read(names ...string) (rules []rule, err error) {
	for _, name := range names {
		if info, err := s.call.FS.Stat(s.call.Path(name)); err != nil || !info.Mode().IsRegular() {
			continue
		}
		data, _ := s.call.ReadFile(name) // one that cannot be read ignores nothing
		for text := range strings.Lines(string(data)) {
			if text = strings.TrimRight(text, " \r\n"); text != "" && text[0] != '#' {
				r, err := ignoreRule(s.call, text, false)
				if err != nil {
					return nil, err
				}
				rules = append(rules, r)
			}
		}
	}
	return rules, nil
}

func (s *selection) enter(dir string) (err error) {
	full := path.Clean(s.call.Path(dir + "."))
	if len(s.levels) == 0 {
		for above := full; above != "/" && s.parents && err == nil; {
			above = path.Dir(above)
			err = s.push(above)
		}
		slices.Reverse(s.levels)
		s.outer = len(s.levels)
	}
	if err != nil {
		return err
	}
	return s.push(full)
}

func (s *selection) push(dir string) (err error) {
	l := level{dir: strings.TrimSuffix(dir, "/") + "/"}
	if s.plain {
		l.plain, err = s.read(l.dir+".ignore", l.dir+s.ownFile)
	}
	if s.git && err == nil {
		_, missing := s.call.FS.Lstat(l.dir + ".git")
		if l.repository = missing == nil; l.repository {
			l.git, err = s.read(l.dir+".git/info/exclude", l.dir+".gitignore")
		} else {
			l.git, err = s.read(l.dir + ".gitignore")
		}
	}
	s.levels = append(s.levels, l)
	return err
}

func (s *selection) leave() {
	if s.levels = s.levels[:len(s.levels)-1]; len(s.levels) == s.outer {
		s.levels = nil
	}
}

func (s *selection) ignored(name string, folder bool) (keep, decided bool) {
	full := s.levels[len(s.levels)-1].dir + path.Base(name)
	for _, l := range slices.Backward(s.levels) {
		if keep, decided := decide(l.plain, strings.TrimPrefix(full, l.dir), folder); decided {
			return keep, true
		}
	}
	if !s.needsRepo || slices.ContainsFunc(s.levels, func(l level) bool { return l.repository }) {
		for _, l := range slices.Backward(s.levels) {
			if keep, decided := decide(l.git, strings.TrimPrefix(full, l.dir), folder); decided {
				return keep, true
			} else if l.repository {
				break
			}
		}
	}
	return decide(s.extra, name, folder)
}

func (s *selection) wanted(name string, entry fs.DirEntry) bool {
	folder := entry.IsDir()
	if s.maxSize > 0 && !folder {
		if info, err := entry.Info(); err == nil && info.Size() > s.maxSize {
			return false
		}
	}
	name = strings.TrimPrefix(strings.TrimPrefix(name, "./"), s.call.Dir+"/")
	if keep, decided := decide(s.globs, name, folder); decided || s.onlyGlobs && !folder {
		return keep
	}
	keep, decided := s.ignored(name, folder)
	if decided && !keep {
		return false
	}
	if !folder {
		if keep, decided := decide(s.types, path.Base(name), false); decided || s.onlyTypes {
			return keep
		}
	}
	return keep || s.hidden || path.Base(name)[0] != '.'
}

// fileTypes gives the globs of each type, with those of --type-add.
func fileTypes(flags command.Flags) map[string][]string {
	const known = "asm:s,S,asm awk:awk c:c,h,H cmake:cmake,=CMakeLists.txt clojure:clj,cljc,cljs config:cfg,conf,config,ini " +
		"cpp:C,h,H,cc,hh,cpp,hpp,cxx,hxx,inl cs:cs csharp:cs css:css,scss csv:csv dart:dart docker:=*Dockerfile* elixir:ex,exs,eex " +
		"erlang:erl,hrl go:go graphql:graphql,graphqls groovy:groovy,gradle h:h,hpp haskell:hs,lhs html:htm,html,ejs java:java,jsp,properties " +
		"js:js,jsx,vue,cjs,mjs json:json,=composer.lock jsonl:jsonl julia:jl jupyter:ipynb kotlin:kt,kts less:less lock:lock,=package-lock.json " +
		"log:log lua:lua make:mk,mak,=[Mm]akefile,=GNUmakefile markdown:md,markdown,mdown,mkdn,mdx md:md,markdown,mdown,mkdn,mdx nix:nix " +
		"objc:h,m ocaml:ml,mli perl:perl,pl,PL,pm,t php:php,phtml protobuf:proto py:py,pyi python:py,pyi r:R,r,Rmd readme:=README*,=*README " +
		"rst:rst ruby:rb,gemspec,=Gemfile,=Rakefile rust:rs sass:sass,scss scala:scala,sbt sh:sh,bash,zsh,ksh,bashrc,=.profile,=.bash_profile " +
		"sql:sql,psql svelte:svelte svg:svg swift:swift tex:tex,ltx,cls,sty,bib tf:tf,tfvars toml:toml,=Cargo.lock ts:ts,tsx,cts,mts " +
		"typescript:ts,tsx,cts,mts txt:txt vim:vim vue:vue xml:xml,xsd,xsl,xslt,dtd yaml:yaml,yml zig:zig"
	types := map[string][]string{}
	for entry := range strings.FieldsSeq(known) {
		name, list, _ := strings.Cut(entry, ":")
		for ending := range strings.SplitSeq(list, ",") {
			glob, whole := strings.CutPrefix(ending, "=")
			if !whole {
				glob = "*." + glob
			}
			types[name] = append(types[name], glob)
		}
	}
	for _, entry := range flags.Values("type-add") {
		name, glob, _ := strings.Cut(entry, ":")
		types[name] = append(types[name], glob)
	}
	return types
}

func newSelection(c *command.Call, flags command.Flags) (*selection, error) {
	unrestricted := len(flags.Values("u"))
	s := &selection{
		call: c, hidden: flags.Last("hidden", "no-hidden") == "hidden" || unrestricted > 1,
		ownFile: ".rgignore", parents: !flags.Has("no-ignore-parent"), needsRepo: !flags.Has("no-require-git"),
		plain: unrestricted == 0 && !flags.Has("no-ignore", "no-ignore-dot"), git: unrestricted == 0 && !flags.Has("no-ignore", "no-ignore-vcs"),
	}
	for _, flag := range flags.List {
		switch flag.Name {
		case "g", "iglob":
			r, err := ignoreRule(c, flag.Value, flag.Name == "iglob" || flags.Has("glob-case-insensitive"))
			if err != nil {
				return nil, err
			}
			r.keep = !r.keep
			s.globs, s.onlyGlobs = append(s.globs, r), s.onlyGlobs || r.keep
		case "t", "T":
			types := fileTypes(flags)
			globs := types[flag.Value]
			if flag.Value == "all" {
				globs = slices.Concat(slices.Collect(maps.Values(types))...)
			} else if globs == nil {
				return nil, errors.New("unrecognized file type: " + flag.Value)
			}
			re, err := compileGlob(c, globToRegex("{"+strings.Join(globs, ",")+"}", true), false)
			if err != nil {
				return nil, err
			}
			s.types, s.onlyTypes = append(s.types, rule{re: re, keep: flag.Name == "t"}), s.onlyTypes || flag.Name == "t"
		case "max-filesize":
			digits := strings.TrimRight(flag.Value, "KMG")
			n, err := strconv.ParseUint(digits, 10, 32)
			if err != nil {
				return nil, errors.New("invalid size for --max-filesize: " + flag.Value)
			}
			s.maxSize = int64(n) << (10 * (1 + strings.IndexAny("KMG", flag.Value[len(digits):])))
		}
	}
	var err error
	s.extra, err = s.read(flags.Values("ignore-file")...)
	return s, err
}

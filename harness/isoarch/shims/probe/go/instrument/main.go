// Writes probed copies of a project's files, and prints the path of an overlay that puts them in.
//
//	instrument GO OVERLAY FOLDER ARGUMENTS...
//
// OVERLAY has what is replaced already, FOLDER takes the results, and ARGUMENTS are go's own.
package main

import (
	"bytes"
	"crypto/sha256"
	"encoding/json"
	"fmt"
	"go/ast"
	"go/importer"
	"go/parser"
	"go/token"
	"go/types"
	"io"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"strings"
)

// A package, as go list gives it.
type listed struct {
	ImportPath, Dir, Export string
	Standard                bool
	GoFiles, CgoFiles       []string
	ImportMap               map[string]string
}

type project struct {
	root, folder, arch string
	// If not nil, nothing is probed, and the products on these lines are rounded.
	rounded map[string]bool
	files   *token.FileSet
	exports map[string]string
	own     map[string]bool
	// Functions that have no body in Go, and constants that follow the word size.
	assembly map[string]bool
	wordy    map[string]token.Pos
	Replace  map[string]string
}

var generated = regexp.MustCompile(`(?m)^// Code generated .* DO NOT EDIT\.\r?$`)

func main() {
	command, arguments := os.Args[1], os.Args[4:]
	arch, err := exec.Command(command, "env", "GOARCH").Output()
	check(err)
	p := &project{
		folder: os.Args[3], arch: strings.TrimSpace(string(arch)), files: token.NewFileSet(),
		exports: map[string]string{}, own: map[string]bool{}, assembly: map[string]bool{},
		wordy:   map[string]token.Pos{},
		rounded: chosen("ISOARCH_GO_ROUNDED"),
	}
	p.root, err = filepath.EvalSymlinks(os.Getenv("ISOARCH_FOLDER"))
	check(err)
	base, err := os.ReadFile(os.Args[2])
	check(err)
	check(json.Unmarshal(base, p))
	for _, query := range queries(arguments) {
		// What go can't list, the build itself will report.
		said, _ := exec.Command(command, query...).Output()
		for stream := json.NewDecoder(bytes.NewReader(said)); stream.More(); {
			var each listed
			check(stream.Decode(&each))
			p.exports[each.ImportPath] = each.Export
			if !each.Standard && p.relative(each.Dir) != "" {
				p.probe(each)
			}
		}
	}
	overlay, err := json.Marshal(p)
	check(err)
	fmt.Print(p.keep(overlay, ".json"))
}

// The lines of the file that a variable names.
func chosen(variable string) (found map[string]bool) {
	if text, err := os.ReadFile(os.Getenv(variable)); err == nil {
		found = map[string]bool{}
		for _, line := range strings.Split(string(text), "\n") {
			found[line] = true
		}
	}
	return
}

// The go list commands that cover what these arguments build. go can't mix files with packages.
func queries(arguments []string) (found [][]string) {
	list := []string{"list", "-e", "-export", "-deps", "-json"}
	var files, packages []string
	for i := 0; i < len(arguments); i++ {
		word := arguments[i]
		name, value, joined := strings.Cut(strings.TrimLeft(word, "-"), "=")
		switch {
		case word == "test":
			list = append(list, "-test")
		case name == "race" || name == "trimpath":
			list = append(list, word)
		case word != name && (name == "tags" || name == "mod" || name == "C" || name == "o"):
			if !joined && i+1 < len(arguments) {
				i++
				value = arguments[i]
			}
			if name == "C" {
				check(os.Chdir(value))
			} else if name != "o" {
				list = append(list, "-"+name+"="+value)
			}
		case strings.HasPrefix(word, "-"):
		case strings.HasSuffix(word, ".go"):
			files = append(files, word)
		case i > 0 && word != "build" && word != "run" && word != "install":
			packages = append(packages, word)
		}
	}
	if len(files) > 0 {
		found = append(found, append(list[:len(list):len(list)], files...))
	}
	// A word may be a flag's value or the program's own, which go would look for on the network.
	os.Setenv("GOPROXY", "off")
	return append(found, append(append(list, "."), packages...))
}

// Empty for what is not the project's own.
func (p *project) relative(path string) string {
	real, err := filepath.EvalSymlinks(path)
	if err != nil || path == "" {
		return ""
	}
	name, err := filepath.Rel(p.root, real)
	if err != nil || strings.HasPrefix(name+"/", "../") {
		return ""
	}
	if strings.Contains("/"+name+"/", "/vendor/") || strings.Contains("/"+name, "/pkg/mod/") {
		return ""
	}
	return name
}

func (p *project) probe(each listed) {
	path, _, _ := strings.Cut(each.ImportPath, " ")
	p.own[path] = true
	var trees []*ast.File
	var texts [][]byte
	for _, name := range append(each.GoFiles, each.CgoFiles...) {
		name = filepath.Join(each.Dir, name)
		text, _ := os.ReadFile(name)
		tree, err := parser.ParseFile(p.files, name, text, 0)
		if err != nil {
			return
		}
		trees, texts = append(trees, tree), append(texts, text)
	}
	info := &types.Info{
		Types: map[ast.Expr]types.TypeAndValue{}, Uses: map[*ast.Ident]types.Object{},
		Defs: map[*ast.Ident]types.Object{},
	}
	open := func(path string) (io.ReadCloser, error) {
		if mapped, ok := each.ImportMap[path]; ok {
			path = mapped
		}
		return os.Open(p.exports[path])
	}
	// What has no type, as with cgo, gets no probe.
	config := types.Config{
		Importer: importer.ForCompiler(p.files, "gc", open), Sizes: types.SizesFor("gc", p.arch),
		FakeImportC: true, Error: func(error) {},
	}
	config.Check(path, p.files, trees, info)
	p.learn(trees, info)
	for i, tree := range trees {
		file := p.files.File(tree.Pos())
		name := p.relative(file.Name())
		isWanted := name != "" && !generated.Match(texts[i])
		if !isWanted || p.Replace[file.Name()] != "" {
			continue
		}
		w := &walker{project: p, info: info, file: file, text: texts[i]}
		if text := w.probed(tree); text != nil {
			p.Replace[file.Name()] = p.keep(text, ".go")
		}
		p.keep(w.sites.Bytes(), ".sites")
	}
}

// A file is named after what it holds, so go's cache serves, and two builds can't collide.
func (p *project) keep(data []byte, ending string) string {
	path := filepath.Join(p.folder, fmt.Sprintf("%x%s", sha256.Sum256(data), ending))
	partial := fmt.Sprintf("%s.%d", path, os.Getpid())
	check(os.WriteFile(partial, data, 0o600))
	check(os.Rename(partial, path))
	return path
}

func check(err error) {
	if err != nil {
		fmt.Fprintln(os.Stderr, "isoarch can't put its probes in:", err)
		os.Exit(1)
	}
}

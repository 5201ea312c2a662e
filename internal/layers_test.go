// Package internal has no code. Its folders are the layers, and this test keeps them in order.
package internal_test

import (
	"go/ast"
	"go/parser"
	"go/token"
	"io/fs"
	"os"
	"path"
	"path/filepath"
	"slices"
	"strings"
	"testing"
)

const module = "github.com/egress-pep/egress-pep/"

// layers is in order from the lowest. A package may import from its own layer and from those before it.
var layers = [][]string{
	{"internal/base", "configs"},
	{"mission"},
	{"internal/inspect"},
	{"registry"},
	{"internal/decide", "internal/addition"},
	{"audit"},
	{"internal/record"},
	{"internal/state"},
	{"internal/pipeline"},
	{"permits"},
	{"custody", "dnsguard"},
	{"internal/proxy"},
	{"pep"},
	{"internal/run"},
	{"internal/control", "internal/authoring"},
	{"cmd", "test", "bench", "deploy"},
}

func layerOf(dir string) int {
	return slices.IndexFunc(layers, func(roots []string) bool {
		return slices.ContainsFunc(roots, func(root string) bool { return strings.HasPrefix(dir+"/", root+"/") })
	})
}

// eachSourceFile reads the files for every system, which go list would not.
func eachSourceFile(t *testing.T, visit func(name string, file *ast.File)) {
	t.Helper()
	err := fs.WalkDir(os.DirFS(".."), ".", func(name string, entry fs.DirEntry, err error) error {
		if err == nil && entry.IsDir() && (entry.Name() == "testdata" || name == ".git" || name == "dist") {
			return fs.SkipDir
		}
		if err != nil || !strings.HasSuffix(name, ".go") || strings.HasSuffix(name, "_test.go") {
			return err
		}
		file, err := parser.ParseFile(token.NewFileSet(), filepath.Join("..", name), nil, parser.SkipObjectResolution)
		if err == nil {
			visit(name, file)
		}
		return err
	})
	if err != nil {
		t.Fatal(err)
	}
}

func TestImportsGoOneWay(t *testing.T) {
	seen := 0
	eachSourceFile(t, func(name string, file *ast.File) {
		own := layerOf(path.Dir(name))
		if own < 0 {
			t.Errorf("%s is in no layer", name)
		}
		for _, spec := range file.Imports {
			if imported, ours := strings.CutPrefix(strings.Trim(spec.Path.Value, `"`), module); ours {
				if seen++; layerOf(imported) > own {
					t.Errorf("%s imports %s, which is in a higher layer", name, imported)
				}
			}
		}
	})
	if seen < 100 {
		t.Errorf("only %d imports were found", seen)
	}
}

// The layers already keep the store, the log and the network from package decide.
func TestTheDecisionReadsNoClockAndNoFile(t *testing.T) {
	allowed := []string{"bytes", "cmp", "errors", "fmt", "iter", "maps", "math", "net/http", "slices", "strings", "time"}
	types := []string{"http.Header", "time.Time", "time.Duration", "time.Second", "time.Minute"}
	files := 0
	eachSourceFile(t, func(name string, file *ast.File) {
		if path.Dir(name) != "internal/decide" {
			return
		}
		files++
		for _, spec := range file.Imports {
			if imported := strings.Trim(spec.Path.Value, `"`); !strings.HasPrefix(imported, module) && !slices.Contains(allowed, imported) {
				t.Errorf("%s imports %s", name, imported)
			}
		}
		for node := range ast.Preorder(file) {
			if selector, ok := node.(*ast.SelectorExpr); ok {
				if from, ok := selector.X.(*ast.Ident); ok && (from.Name == "time" || from.Name == "http") && !slices.Contains(types, from.Name+"."+selector.Sel.Name) {
					t.Errorf("%s uses %s.%s", name, from.Name, selector.Sel.Name)
				}
			}
		}
	})
	if files == 0 {
		t.Error("package decide was not found")
	}
}

package main

import (
	"fmt"
	"go/ast"
	"go/parser"
	"go/token"
	"go/types"
	"path/filepath"
	"strings"
	"testing"

	"github.com/spf13/pflag"

	"github.com/heapspy/heapspy/internal/cli"
	"github.com/heapspy/heapspy/internal/dev/testkit"
)

func TestContractOfFlags(t *testing.T) {
	var lines []string
	root := cli.Root()
	for _, cmd := range append(root.Commands(), root) {
		lines = append(lines, cmd.CommandPath())
		cmd.LocalFlags().VisitAll(func(f *pflag.Flag) {
			for value := range strings.SplitSeq(f.Value.Type(), "|") {
				lines = append(lines, fmt.Sprintf("%s --%s %s", cmd.CommandPath(), f.Name, value))
			}
			if f.Shorthand != "" {
				lines = append(lines, fmt.Sprintf("%s -%s is --%s", cmd.CommandPath(), f.Shorthand, f.Name))
			}
		})
	}
	testkit.KeepsContract(t, "flags.txt", lines)
}

func TestContractOfGoAPI(t *testing.T) {
	var lines []string
	// The types of profile are aliases, whose fields and methods are declared in heap.
	publicName := map[string]string{"cdpclient": "cdpclient", "convert": "convert", "profile": "profile", "internal/heap": "profile"}
	for dir, pkg := range publicName {
		paths, _ := filepath.Glob(testkit.Path(dir, "*.go"))
		for _, path := range paths {
			file, err := parser.ParseFile(token.NewFileSet(), path, nil, 0)
			testkit.Must(t, err)
			if !strings.HasSuffix(path, "_test.go") && ast.FileExports(file) {
				listExports(file, func(format string, args ...any) {
					line := strings.ReplaceAll(fmt.Sprintf(format, args...), "*heap.", "*profile.")
					lines = append(lines, pkg+": "+line)
				})
			}
		}
	}
	testkit.KeepsContract(t, "go-api.txt", lines)
}

func listExports(file *ast.File, add func(format string, args ...any)) {
	spell := types.ExprString
	ast.Inspect(file, func(node ast.Node) bool {
		switch node := node.(type) {
		case *ast.FuncDecl:
			name := node.Name.Name
			if node.Recv != nil {
				name = "(" + spell(node.Recv.List[0].Type) + ")." + name
			}
			if ast.IsExported(strings.TrimLeft(name, "(*")) {
				add("%s %s", name, spell(node.Type))
			}
		case *ast.ValueSpec:
			add("%s = %s", node.Names[0], spell(node.Values[0]))
		case *ast.TypeSpec:
			record, ok := node.Type.(*ast.StructType)
			if !ok {
				add("type %s %s", node.Name, spell(node.Type))
				break
			}
			add("type %s struct", node.Name)
			for _, field := range record.Fields.List {
				if field.Names == nil {
					add("%s embeds %s", node.Name, spell(field.Type))
				}
				for _, name := range field.Names {
					add("%s.%s %s", node.Name, name, spell(field.Type))
				}
			}
		default:
			return true
		}
		return false
	})
}

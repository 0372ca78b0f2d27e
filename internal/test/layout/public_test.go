package layout

import (
	"go/importer"
	"go/token"
	"go/types"
	"io"
	"os"
	"os/exec"
	"strings"
	"testing"
)

// publicPackages returns the types of those that another module can import.
func publicPackages(t *testing.T) (public []*types.Package) {
	list := exec.Command("go", "list", "-export", "-deps", "-f", "{{.ImportPath}} {{.Export}}", module+"schema/...", module+"consumer/...", module+"publisher/...")
	list.Stderr = t.Output()
	out, err := list.Output()
	if err != nil {
		t.Fatal(err)
	}
	exports := map[string]string{}
	for line := range strings.Lines(string(out)) {
		path, file, _ := strings.Cut(strings.TrimSpace(line), " ")
		exports[path] = file
	}
	compiled := importer.ForCompiler(token.NewFileSet(), "gc", func(path string) (io.ReadCloser, error) { return os.Open(exports[path]) })
	for path := range exports {
		if !strings.HasPrefix(path, module) || strings.Contains(path, "/internal/") {
			continue
		}
		pkg, err := compiled.Import(path)
		if err != nil {
			t.Fatal(err)
		}
		public = append(public, pkg)
	}
	return public
}

// surface returns an exported object and, if it is a type, its exported fields and methods, promoted ones too.
func surface(object types.Object) []types.Object {
	if _, isType := object.(*types.TypeName); !isType {
		return []types.Object{object}
	}
	var members []types.Object
	for _, receiver := range []types.Type{object.Type(), types.NewPointer(object.Type())} {
		for method := range types.NewMethodSet(receiver).Methods() {
			members = append(members, method.Obj())
		}
	}
	if fields, isStruct := object.Type().Underlying().(*types.Struct); isStruct {
		for field := range fields.Fields() {
			members = append(members, field)
		}
	} else {
		members = append(members, types.NewVar(token.NoPos, nil, object.Name(), object.Type().Underlying()))
	}
	return append(members, types.NewVar(token.NoPos, nil, object.Name(), types.Unalias(object.Type())))
}

func TestNoPublicSignatureHasAnInternalType(t *testing.T) {
	checked := 0
	for _, pkg := range publicPackages(t) {
		for _, name := range pkg.Scope().Names() {
			if !token.IsExported(name) {
				continue
			}
			for _, member := range surface(pkg.Scope().Lookup(name)) {
				checked++
				if written := types.TypeString(member.Type(), nil); member.Exported() && strings.Contains(written, "/internal/") {
					t.Errorf("%s.%s: %s has the type %s", pkg.Path(), name, member.Name(), strings.ReplaceAll(written, module, ""))
				}
			}
		}
	}
	if checked < 100 {
		t.Errorf("only %d signatures were found", checked)
	}
}

package native

import (
	"cmp"
	"fmt"
	"os"
	"path"
	"regexp"
	"strings"

	"github.com/heapspy/heapspy/internal/format/wasmbin"
	"github.com/heapspy/heapspy/internal/symbol"
	"github.com/heapspy/heapspy/internal/target"
)

// code is where a part of a library lies in one process.
type code struct {
	start, end, offset uint64
	library            *library
}

// place is a function by its offset in its library.
type place struct {
	library *library
	offset  uint64
}

// namer gives each native function a name that no other has. The Tracker's lock guards it.
type namer struct {
	// libraries are shared by the processes that map the same file.
	libraries map[string]*library
	files     []*os.File
	functions map[place]symbol.Function
	// owners has the library of each name that is taken.
	owners map[string]*library
}

func newNamer() *namer {
	return &namer{libraries: map[string]*library{}, functions: map[place]symbol.Function{}, owners: map[string]*library{}}
}

// readMaps reads lines of /proc/self/maps. It opens each library at once, while the process's view of the disk still exists.
func (n *namer) readMaps(process *target.Isolate, lines []string, executable string) (mapped []code) {
	for _, line := range lines {
		var c code
		var permissions, device, inode string
		if _, err := fmt.Sscanf(line, "%x-%x %s %x %s %s", &c.start, &c.end, &permissions, &c.offset, &device, &inode); err != nil {
			continue
		}
		_, name, _ := strings.Cut(line, " /")
		key := device + " " + inode + " " + name
		if n.libraries[key] == nil {
			n.libraries[key] = n.open(process, "/"+name, executable)
		}
		c.library = n.libraries[key]
		mapped = append(mapped, c)
	}
	return mapped
}

func (n *namer) open(process *target.Isolate, name, executable string) *library {
	// Whatever has a deleted file's path now is another file, with other offsets.
	name, deleted := strings.CutSuffix(name, " (deleted)")
	l := &library{path: name, isNode: name == executable || strings.HasPrefix(path.Base(name), "libnode.so")}
	if deleted || !process.Local {
		return l
	}
	if file, err := os.Open(fmt.Sprintf("/proc/%d/root%s", process.PID, name)); err == nil {
		l.file = file
		n.files = append(n.files, file)
	}
	return l
}

func (n *namer) close() {
	for _, file := range n.files {
		file.Close()
	}
	n.files = nil
}

// compilerSuffix marks a copy or a part of a function that the compiler made, or a symbol's version.
var compilerSuffix = regexp.MustCompile(`(\.(isra|constprop|part|cold|lto_priv|llvm)\b|@).*`)

func (n *namer) function(p place) symbol.Function {
	if known, ok := n.functions[p]; ok {
		return known
	}
	base := path.Base(p.library.path)
	mangled, at := p.library.lookUp(p.offset)
	f := symbol.Function{Name: fmt.Sprintf("%s+%#x", base, p.offset), File: cmp.Or(at.file, p.library.path), Line: at.line, Package: base}
	if mangled != "" {
		f.Name = wasmbin.Readable(compilerSuffix.ReplaceAllString(mangled, ""))
	}
	if owner := n.owners[f.Name]; owner != nil && owner != p.library {
		f.Name += "@" + base
	}
	n.owners[f.Name] = p.library
	if p.library.isNode {
		f = symbol.Function{Name: f.Name, File: symbol.NodeBinary}
	} else if at.file == "" {
		f.Package = cmp.Or(symbol.PackageOfURL(f.File), base)
	}
	n.functions[p] = f
	return f
}

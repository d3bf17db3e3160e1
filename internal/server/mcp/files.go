package mcp

import (
	"context"
	"errors"
	"fmt"
	"os"
	"runtime"
	"slices"
	"sync"

	sdk "github.com/modelcontextprotocol/go-sdk/mcp"

	"github.com/heapspy/heapspy/internal/analysis/query"
	"github.com/heapspy/heapspy/internal/command"
	"github.com/heapspy/heapspy/internal/report"
)

// pageLength keeps an answer short. offset gives the rest.
const pageLength = 12

type openInput struct {
	File    string `json:"file" jsonschema:"path of a heap snapshot, a Node core file, a profile, or a recording of leaks or watch"`
	Strings bool   `json:"duplicate_strings,omitempty" jsonschema:"in a heap, list the duplicated strings instead of the overview"`
}

type heapInput struct {
	File string `json:"file" jsonschema:"path of a heap snapshot or a Node core file"`
}

type findInput struct {
	heapInput
	Text   string `json:"text" jsonschema:"a class, a property, a variable, a function's name, or a part of a string"`
	Offset int    `json:"offset,omitempty" jsonschema:"how many objects to skip"`
}

type objectInput struct {
	heapInput
	ID     string `json:"id" jsonschema:"an id from an earlier answer about this file, such as @4242"`
	List   string `json:"list,omitempty" jsonschema:"show only this list: edges, retainers, variables or dominated"`
	Offset int    `json:"offset,omitempty" jsonschema:"how many rows of that list to skip"`
}

type whyInput struct {
	heapInput
	Class string `json:"class" jsonschema:"a class such as Session, or detached for DOM nodes that are in no document"`
}

type compareInput struct {
	Files []string `json:"files" jsonschema:"two files of one kind, or three heap snapshots, the oldest first"`
}

func (s *server) addFileTools() {
	tool := func(name, description string) *sdk.Tool {
		readsFiles := &sdk.ToolAnnotations{ReadOnlyHint: true, OpenWorldHint: new(false)}
		return &sdk.Tool{Name: name, Description: description, Annotations: readsFiles}
	}
	addTool(s, tool("open_file", "Summarize a saved file: a heap's classes and largest holders, a profile's functions, "+
		"or a recording's verdict."), call.openFile)
	addTool(s, tool("find_objects", "Search a heap. Gives each object's id, retained size and the chain that holds it."), call.findObjects)
	addTool(s, tool("inspect_object", "Show one object of a heap: what it holds, a closure's variables, all its retainers, "+
		"and what is freed if each reference goes."), call.inspectObject)
	addTool(s, tool("why_alive", "Group the objects of a class by the chain of variables and properties that holds them."), call.whyAlive)
	addTool(s, tool("compare_files", "Say what grew between two heaps (by holder and class), two profiles or two recordings. "+
		"Use it to check a fix."), call.compareFiles)
}

func (s *server) fileOptions() command.FileOptions {
	return command.FileOptions{MapDirs: s.MapDirs, Mask: s.Mask}
}

func (c call) openFile(ctx context.Context, in openInput) (*report.Document, error) {
	if command.HoldsOnlyHeap(in.File) {
		return c.ask(ctx, in.File, command.ReportOptions{Strings: in.Strings}, query.Page{})
	}
	return command.Report(ctx, in.File, command.ReportOptions{FileOptions: c.fileOptions(), Strings: in.Strings})
}

func (c call) findObjects(ctx context.Context, in findInput) (*report.Document, error) {
	if in.Text == "" {
		return nil, errors.New("text is empty; give a class, a property's name or a part of a string")
	}
	return c.ask(ctx, in.File, command.ReportOptions{Find: in.Text}, query.Page{Offset: in.Offset, Limit: pageLength})
}

func (c call) inspectObject(ctx context.Context, in objectInput) (*report.Document, error) {
	if _, err := query.ParseID(in.ID); err != nil {
		return nil, err
	}
	if !slices.Contains([]string{"", "edges", "retainers", "variables", "dominated"}, in.List) {
		return nil, fmt.Errorf("an object has no list %q; give edges, retainers, variables or dominated", in.List)
	}
	return c.ask(ctx, in.File, command.ReportOptions{Object: in.ID}, query.Page{Offset: in.Offset, Limit: pageLength, List: in.List})
}

func (c call) whyAlive(ctx context.Context, in whyInput) (*report.Document, error) {
	if in.Class == "" {
		return nil, errors.New("class is empty; open_file lists the classes")
	}
	return c.ask(ctx, in.File, command.ReportOptions{Why: in.Class}, query.Page{})
}

func (c call) compareFiles(ctx context.Context, in compareInput) (*report.Document, error) {
	if len(in.Files) < 2 || len(in.Files) > 3 {
		return nil, errors.New("give two files, or three heap snapshots")
	}
	d, _, err := command.Diff(ctx, in.Files, command.DiffOptions{FileOptions: c.fileOptions()})
	return d, err
}

func (s *server) ask(ctx context.Context, path string, question command.ReportOptions, page query.Page) (*report.Document, error) {
	file, heap, err := s.heaps.open(ctx, path, s.fileOptions())
	if err != nil {
		return nil, err
	}
	return command.Ask(file, heap, question, page)
}

// heapCache keeps the last heap that was asked about, and only that: one takes as much memory as its file is long.
type heapCache struct {
	mutex sync.Mutex
	info  os.FileInfo
	file  *command.HeapFile
	heap  *query.Heap
}

func (c *heapCache) open(ctx context.Context, path string, o command.FileOptions) (*command.HeapFile, *query.Heap, error) {
	c.mutex.Lock()
	defer c.mutex.Unlock()
	info, err := os.Stat(path)
	if err == nil && c.has(info) {
		return c.file, c.heap, nil
	}
	c.file, c.heap = nil, nil
	runtime.GC() // so that the next heap takes the place of the last
	file, err := command.OpenHeap(ctx, path, o)
	if err != nil {
		return nil, nil, err
	}
	c.info = info
	c.file = file
	c.heap = query.New(file.Graph.Analyze())
	return c.file, c.heap, nil
}

func (c *heapCache) has(info os.FileInfo) bool {
	return c.file != nil && os.SameFile(info, c.info) && info.ModTime().Equal(c.info.ModTime())
}

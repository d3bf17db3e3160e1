package mcp

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"time"

	sdk "github.com/modelcontextprotocol/go-sdk/mcp"

	"github.com/heapspy/heapspy/internal/command"
	"github.com/heapspy/heapspy/internal/heap"
	"github.com/heapspy/heapspy/internal/report"
	"github.com/heapspy/heapspy/internal/target"
)

const (
	// No one presses Ctrl-C here, and many clients give up on a call after a minute.
	usualDuration = 30 * time.Second
	progressEvery = 2 * time.Second
	// outputShown is how many bytes of a failed program's last output go into the error.
	outputShown = 1500
)

type liveInput struct {
	Command []string `json:"command,omitempty" jsonschema:"launch this command, such as [\"node\", \"server.js\"], and end it afterwards"`
	PID     int      `json:"pid,omitempty" jsonschema:"attach to this running Node process"`
	Address string   `json:"address,omitempty" jsonschema:"attach to an open inspector: a port, host:port or ws:// address"`
	URL     string   `json:"url,omitempty" jsonschema:"open this page in a fresh headless Chrome"`
	Only    string   `json:"only,omitempty" jsonschema:"keep only the processes, workers and frames whose name or URL has this text"`

	Eval    string  `json:"eval,omitempty" jsonschema:"the action: JavaScript to run and await in the target's global scope"`
	Exec    string  `json:"exec,omitempty" jsonschema:"the action: a shell command, such as a curl request to the target"`
	Cycles  int     `json:"cycles,omitempty" jsonschema:"how often to repeat the action"`
	Seconds float64 `json:"seconds,omitempty" jsonschema:"how long to run at most"`
}

type recordInput struct {
	liveInput
	Live bool `json:"live,omitempty" jsonschema:"count only what is still alive at the end"`
}

func (s *server) addLiveTools() {
	const targets = " Give one of command, pid, address and url."
	addTool(s, &sdk.Tool{Name: "find_leak", Description: "Say whether a program leaks memory, in which function, and what holds the leak. " +
		"An action that should leave nothing behind gives the surest answer, and is repeated up to 30 times. Without one it observes " +
		"the program under its own load for 30 seconds. It saves the last heap for the other tools." + targets}, call.findLeak)
	addTool(s, &sdk.Tool{Name: "record_allocations", Description: "Rank a program's functions by the bytes that they allocate, " +
		"while an action runs or else for 30 seconds, and save a pprof profile." + targets}, call.record)
	addTool(s, &sdk.Tool{Name: "take_snapshot", Description: "Save a program's whole heap, at once or after an action, " +
		"and list its classes and largest holders. It pauses the program." + targets}, call.snapshot)
}

func (in liveInput) check() error {
	given := 0
	for _, isGiven := range []bool{len(in.Command) > 0, in.PID != 0, in.Address != "", in.URL != ""} {
		if isGiven {
			given++
		}
	}
	switch {
	case given != 1:
		return errors.New("give exactly one of command, pid, address and url")
	case min(float64(in.PID), float64(in.Cycles), in.Seconds) < 0:
		return errors.New("pid, cycles and seconds cannot be negative")
	case in.Eval != "" && in.Exec != "":
		return errors.New("give one action, not eval and exec")
	case in.Cycles > 0 && in.Eval+in.Exec == "":
		return errors.New("cycles repeats an action; give one with eval or exec")
	}
	return nil
}

// A run is what every tool on a live program needs.
type run struct {
	spec   target.Spec
	plan   target.Plan
	caller command.Caller
	// dir takes the results. It is outside the project, since a heap holds secrets and must not be committed.
	dir string
}

// boundedPlan ends by itself.
func (r run) boundedPlan() target.Plan {
	plan := r.plan
	if !plan.HasAction() {
		plan.Duration = cmp.Or(plan.Duration, usualDuration)
	}
	return plan
}

// live runs a command on a target. The output of what it launches goes to a file, since heapspy's own is the protocol.
func (c call) live(ctx context.Context, in liveInput, work func(run) (*report.Document, error)) (*report.Document, error) {
	if err := in.check(); err != nil {
		return nil, err
	}
	dir, err := os.MkdirTemp("", "heapspy-mcp-")
	if err != nil {
		return nil, err
	}
	output, err := os.Create(filepath.Join(dir, "output.txt"))
	if err != nil {
		return nil, err
	}
	d, err := work(run{
		spec: target.Spec{
			Command: in.Command, PID: in.PID, Address: in.Address, URL: in.URL, Only: in.Only,
			Headless: true, Stdout: output, Stderr: output,
		},
		plan:   target.Plan{Eval: in.Eval, Exec: in.Exec, Cycles: in.Cycles, Duration: time.Duration(in.Seconds * float64(time.Second))},
		caller: command.Caller{Version: c.Version, CommandLine: "heapspy mcp", Mask: c.Mask, OnProgress: c.progress(ctx)},
		dir:    dir,
	})
	last := lastOutput(output)
	_ = output.Close()
	if d == nil {
		_ = os.RemoveAll(dir)
		err = cmp.Or(err, errors.New("the program ended before anything was read"))
	}
	if err != nil && last != "" {
		err = fmt.Errorf("%w\nThe program's last output:\n%s", err, c.Mask.Text(last))
	}
	return d, err
}

func lastOutput(output *os.File) string {
	info, err := output.Stat()
	if err != nil {
		return ""
	}
	last := make([]byte, min(info.Size(), outputShown))
	n, _ := output.ReadAt(last, info.Size()-int64(len(last))) // what could be read will do
	return strings.TrimSpace(strings.ToValidUTF8(string(last[:n]), ""))
}

// progress keeps a client that asked for it informed, and from giving up.
func (c call) progress(ctx context.Context) func(command.Progress) (stop func()) {
	return func(p command.Progress) func() {
		token := c.request.Params.GetProgressToken()
		if token == nil || p.Status == nil {
			return func() {}
		}
		ctx, stop := context.WithCancel(ctx)
		began := time.Now()
		go func() {
			for ctx.Err() == nil {
				// A note that is lost does no harm.
				_ = c.request.Session.NotifyProgress(ctx, &sdk.ProgressNotificationParams{
					ProgressToken: token, Progress: time.Since(began).Seconds(), Message: report.Printable(p.Status()),
				})
				time.Sleep(progressEvery)
			}
		}()
		return stop
	}
}

func (c call) findLeak(ctx context.Context, in liveInput) (*report.Document, error) {
	return c.live(ctx, in, func(r run) (*report.Document, error) {
		o := command.LeaksOptions{Spec: r.spec, MapDirs: c.MapDirs}
		o.Plan = r.boundedPlan()
		o.Output = filepath.Join(r.dir, "leaks.jsonl")
		o.SaveHeap = filepath.Join(r.dir, command.DefaultSnapshot)
		result, err := command.Leaks(ctx, o, r.caller)
		if result == nil {
			return nil, err
		}
		return withSaved(result.Document, o.Output), err
	})
}

func (c call) record(ctx context.Context, in recordInput) (*report.Document, error) {
	return c.live(ctx, in.liveInput, func(r run) (*report.Document, error) {
		o := command.RecordOptions{Spec: r.spec, Plan: r.boundedPlan(), MapDirs: c.MapDirs}
		o.Output = filepath.Join(r.dir, command.DefaultProfile)
		if in.Live {
			o.Mode = heap.Live
		}
		result, err := command.Record(ctx, o, r.caller)
		return withSaved(result.Report, result.Path), err
	})
}

func (c call) snapshot(ctx context.Context, in liveInput) (*report.Document, error) {
	return c.live(ctx, in, func(r run) (*report.Document, error) {
		o := command.SnapshotOptions{Spec: r.spec, Plan: r.plan, Output: filepath.Join(r.dir, command.DefaultSnapshot)}
		result, err := command.Snapshot(ctx, o, r.caller)
		return withSaved(result.Report, result.Paths...), err
	})
}

// withSaved tells of the files first, where a long report is not cut.
func withSaved(d *report.Document, paths ...string) *report.Document {
	if d != nil {
		d.Blocks = append([]report.Block{report.Text{Title: "Saved", Lines: paths, Verbatim: true}}, d.Blocks...)
	}
	return d
}
